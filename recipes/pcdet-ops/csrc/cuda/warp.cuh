// Steps that a whole warp, or a whole block, takes together.
#pragma once

#include "core/base.h"

namespace pcdet::cuda {

#define PCDET_DEVICE __device__ __forceinline__

constexpr unsigned kAllLanes = 0xffffffff;

PCDET_DEVICE int lane() { return threadIdx.x & 31; }
PCDET_DEVICE int warp() { return threadIdx.x >> 5; }
PCDET_DEVICE unsigned ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
PCDET_DEVICE int first_lane(unsigned mask) { return __ffs(mask) - 1; }
PCDET_DEVICE bool has_own_lane(unsigned mask) { return mask >> lane() & 1; }
PCDET_DEVICE int lanes_before(unsigned mask) { return __popc(mask & ((1u << lane()) - 1)); }

template <class T>
PCDET_DEVICE T from_lane(T value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}

template <class T, class Combine>
PCDET_DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int step = 16; step; step /= 2) value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

// For values below 2^63.
PCDET_DEVICE uint64_t warp_max(uint64_t value) {
#if __CUDA_ARCH__ >= 800
  // ptxas 11.8 can move a reduction's result into the wrong half of a 64-bit register. The mask and the
  // complements change nothing, but put an instruction of their own in place of that move.
  unsigned high = __reduce_max_sync(kAllLanes, unsigned(value >> 32)) & INT32_MAX;
  unsigned low = ~__reduce_min_sync(kAllLanes, unsigned(value >> 32) == high ? ~unsigned(value) : ~0u);
  return uint64_t(high) << 32 | low;
#else
  return warp_reduce(value, [](uint64_t a, uint64_t b) { return greater(a, b); });
#endif
}

PCDET_DEVICE int warp_running_sum(int value) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(kAllLanes, value, step);
    if (lane() >= step) value += below;
  }
  return value;
}

// The position of the set bit that has `rank` set bits below it.
PCDET_DEVICE int nth_bit(unsigned word, int rank) {
  int position = 0;
#pragma unroll
  for (int width = 16; width; width /= 2) {
    int below = __popc((word >> position) & ((1u << width) - 1));
    if (rank >= below) rank -= below, position += width;
  }
  return position;
}

// The span of some numbers, NaN left out.
struct Span {
  float low = INFINITY, high = -INFINITY;

  PCDET_DEVICE void add(float value) { low = fminf(low, value), high = fmaxf(high, value); }

  PCDET_DEVICE Span of_warp() const {
    return {warp_reduce(low, [](float a, float b) { return fminf(a, b); }),
            warp_reduce(high, [](float a, float b) { return fmaxf(a, b); })};
  }

  PCDET_DEVICE Span of_block() const {
    __shared__ float lows[32], highs[32];
    Span span = of_warp();
    __syncthreads();
    if (lane() == 0) lows[warp()] = span.low, highs[warp()] = span.high;
    __syncthreads();
    int source = lesser<int>(lane(), blockDim.x / 32 - 1);
    return Span{lows[source], highs[source]}.of_warp();
  }
};

// An exclusive prefix sum, in place, of `Each` counts for each thread of the block. Returns the total.
template <int Each>
PCDET_DEVICE int block_offsets(int* counts) {
  __shared__ int totals[32];
  __syncthreads();
  int own[Each], sum = 0;
  for (int i = 0; i < Each; ++i) {
    own[i] = counts[threadIdx.x * Each + i];
    sum += own[i];
  }
  int running = warp_running_sum(sum);
  if (lane() == 31) totals[warp()] = running;
  __syncthreads();
  int total = lane() < blockDim.x / 32 ? totals[lane()] : 0, running_total = warp_running_sum(total);
  int offset = from_lane(running_total - total, warp()) + running - sum;
  for (int i = 0; i < Each; ++i) {
    counts[threadIdx.x * Each + i] = offset;
    offset += own[i];
  }
  __syncthreads();
  return from_lane(running_total, 31);
}

// A warp's queue in shared memory, which turns scattered work into full warps of it.
template <int Capacity>
class WarpQueue {
 public:
  PCDET_DEVICE explicit WarpQueue(int (&items)[Capacity]) : items_(items) {}

  PCDET_DEVICE void push(bool wanted, int item) {
    unsigned mask = ballot(wanted);
    if (wanted) items_[(head_ + size + lanes_before(mask)) % Capacity] = item;
    size += __popc(mask);
  }

  // Takes the 32 oldest items; lanes left over get -1.
  PCDET_DEVICE int pop() {
    __syncwarp();
    int item = lane() < size ? items_[(head_ + lane()) % Capacity] : -1, taken = lesser(size, 32);
    head_ += taken, size -= taken;
    __syncwarp();
    return item;
  }

  int size = 0;

 private:
  int* items_;
  unsigned head_ = 0;
};

}  // namespace pcdet::cuda
