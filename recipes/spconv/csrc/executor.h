// Runs one piece of code either on the CPU or on a CUDA stream. nvcc builds both; g++ only the first.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>

#ifdef __CUDACC__
#include <cuda_runtime.h>
#define ANYWHERE __host__ __device__ __forceinline__
#else
#define ANYWHERE inline
#endif

namespace spconv_sites {

using Key = unsigned long long;

// The CPU runs items in order on one thread, so only the GPU needs atomics.
ANYWHERE Key compare_and_swap(Key* place, Key expected, Key value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(place, expected, value);
#else
  const Key old = *place;
  if (old == expected) *place = value;
  return old;
#endif
}

ANYWHERE void raise_to(int* place, int value) {
#ifdef __CUDA_ARCH__
  atomicMax(place, value);
#else
  if (*place < value) *place = value;
#endif
}

ANYWHERE int increment(int* place) {
#ifdef __CUDA_ARCH__
  return atomicAdd(place, 1) + 1;
#else
  return ++*place;
#endif
}

#ifdef __CUDACC__
inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

template <class Step>
__global__ void for_each_kernel(int rows, int offsets, Step step) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  for (int offset = blockIdx.y; offset < offsets; offset += gridDim.y) {
    step.start(offset);
    step(row);
  }
}
#endif

// The base of steps that involve no kernel offsets.
struct RowStep {
  ANYWHERE void start(int) {}
};

struct Executor {
  static constexpr intptr_t kCpu = -1;
  intptr_t handle;  // a CUDA stream, or kCpu

#ifdef __CUDACC__
  bool on_gpu() const { return handle != kCpu; }
  cudaStream_t stream() const { return reinterpret_cast<cudaStream_t>(handle); }
#endif

  // For each offset, calls step.start(offset) and then step(row) for every row.
  template <class Step>
  void for_each(int rows, int offsets, Step step) const {
    if (rows == 0 || offsets == 0) return;
#ifdef __CUDACC__
    if (on_gpu()) {
      constexpr unsigned kThreads = 256, kMaxGridHeight = 65535;
      const dim3 blocks((rows + kThreads - 1) / kThreads,
                        offsets < kMaxGridHeight ? offsets : kMaxGridHeight);
      for_each_kernel<<<blocks, kThreads, 0, stream()>>>(rows, offsets, step);
      return check(cudaGetLastError());
    }
#endif
    for (int offset = 0; offset < offsets; ++offset) {
      step.start(offset);
      for (int row = 0; row < rows; ++row) step(row);
    }
  }

  void set_all_bits(void* memory, size_t bytes) const {
#ifdef __CUDACC__
    if (on_gpu()) return check(cudaMemsetAsync(memory, 0xff, bytes, stream()));
#endif
    std::memset(memory, 0xff, bytes);
  }

  // Waits for the stream.
  void copy_to_host(void* target, const void* source, size_t bytes) const {
#ifdef __CUDACC__
    if (on_gpu()) {
      check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream()));
      return check(cudaStreamSynchronize(stream()));
    }
#endif
    std::memcpy(target, source, bytes);
  }
};

}  // namespace spconv_sites
