// One block handles one RoI and lists the points inside it in index order.
#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/roi_pool.h"

namespace pcdet::cuda {
namespace {

constexpr int kThreads = 1024, kWarps = kThreads / 32;

// Calls visit(point, count) with up to kThreads inside points at a time, one for each thread, until it
// returns false.
template <class Visit>
PCDET_DEVICE void visit_inside(const Box& box, const float* points, int size, Visit visit) {
  constexpr int kInFlight = 4;
  __shared__ unsigned inside[kThreads];
  __shared__ int offsets[kThreads];
  for (int first = 0; first < size; first += 32 * kThreads) {
    int words = lesser<int>(kThreads, ceil_div(size - first, 32));
    __syncthreads();
    for (int word = warp() * kInFlight; word < words; word += kWarps * kInFlight) {
      Point p[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k)
        p[k] = Point::at(points, lesser(first + 32 * (word + k) + lane(), size - 1));
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        unsigned mask = ballot(box.holds(p[k]) & (first + 32 * (word + k) + lane() < size));
        if (lane() == 0) inside[word + k] = mask;
      }
    }
    __syncthreads();
    offsets[threadIdx.x] = threadIdx.x < words ? __popc(inside[threadIdx.x]) : 0;
    int total = block_offsets<1>(offsets);
    for (int done = 0; done < total; done += kThreads) {
      int rank = done + threadIdx.x, point = -1;
      if (rank < total) {
        int word = 0;
        for (int step = kThreads / 2; step; step /= 2)
          if (offsets[word + step] <= rank) word += step;
        point = first + 32 * word + nth_bit(inside[word], rank - offsets[word]);
      }
      if (!visit(point, lesser(kThreads, total - done))) return;
    }
  }
}

PCDET_DEVICE Box shared_box(const float* numbers) {
  __shared__ Box box;
  if (threadIdx.x == 0) box = Box::of(numbers);
  __syncthreads();
  return box;
}

// The lanes that have the same value, which is between -1 and `limit` - 1.
PCDET_DEVICE unsigned lanes_alike(int value, int limit) {
  unsigned alike = kAllLanes;
  for (unsigned bit = 1; bit <= limit; bit *= 2) {
    bool set = (value + 1) & bit;
    unsigned mask = ballot(set);
    alike &= set ? mask : ~mask;
  }
  return alike;
}

__global__ void __launch_bounds__(kThreads) assign_cells(const AssignCells op) {
  constexpr int kSharedCells = 8192;
  __shared__ int shared_counts[kSharedCells];
  int* lists = op.cell_points + int64_t(blockIdx.x) * op.cells() * op.slots;
  int* final_counts = op.counts + int64_t(blockIdx.x) * op.cells();
  int* counts = op.cells() <= kSharedCells ? shared_counts : final_counts;
  for (int cell = threadIdx.x; cell < op.cells(); cell += kThreads) counts[cell] = 0;
  Box box = shared_box(op.rois + 7 * int64_t(blockIdx.x));

  visit_inside(box, op.points, op.point_count, [&](int point, int count) {
    int cell = point < 0 ? -1 : op.cell_of(box, Point::at(op.points, point)), slot = 0;
    unsigned alike = 32 * warp() < count ? lanes_alike(cell, op.cells()) : kAllLanes;
    bool leads = cell >= 0 && lane() == first_lane(alike);
    // The warps take their slots in turn, which keeps each cell's points in order.
    for (int turn = 0; 32 * turn < count; ++turn) {
      if (leads && turn == warp()) {
        slot = counts[cell];
        counts[cell] = slot + __popc(alike);
      }
      __syncthreads();
    }
    slot = from_lane(slot, first_lane(alike)) + lanes_before(alike);
    if (cell >= 0 && slot < op.slots - 1) lists[int64_t(cell) * op.slots + 1 + slot] = point;
    return true;
  });

  for (int cell = threadIdx.x; cell < op.cells(); cell += kThreads) {
    int count = final_counts[cell] = lesser(counts[cell], op.slots - 1);
    if (count) lists[int64_t(cell) * op.slots] = count;
  }
}

// `chosen` has a count and then `samples` points for each RoI.
__global__ void __launch_bounds__(kThreads) choose_points(const PoolPoints op, int* chosen) {
  int64_t roi = blockIdx.x;
  int* list = chosen + roi * (op.samples + 1);
  int found = 0;
  const float* points = op.points + 3 * (roi / op.roi_count) * op.point_count;
  visit_inside(shared_box(op.rois + 7 * roi), points, op.point_count, [&](int point, int count) {
    if (point >= 0 && found + int(threadIdx.x) < op.samples) list[1 + found + threadIdx.x] = point;
    found += count;
    return found < op.samples;
  });
  if (threadIdx.x != 0) return;
  list[0] = lesser(found, op.samples);
  if (found == 0) op.empty[roi] = 1;
}

// A thread copies one column of a few rows.
struct CopyRows {
  PoolPoints op;
  const int* chosen;
  int runs_per_roi;

  static constexpr int kRun = 8;
  int64_t rows() const { return int64_t(op.frames) * op.roi_count * runs_per_roi; }
  int columns() const { return 3 + op.channels; }

  __device__ void operator()(int64_t run, int column) const {
    unsigned roi = divide(run, runs_per_roi);
    int first = int(run - int64_t(roi) * runs_per_roi) * kRun, width = 3 + op.channels;
    const int* list = chosen + int64_t(roi) * (op.samples + 1);
    int count = load(list);
    if (count == 0) return;
    int stride = column < 3 ? 3 : op.channels;
    const float* source = (column < 3 ? op.points + column : op.features + column - 3) +
                          int64_t(roi / op.roi_count) * op.point_count * stride;
    float values[kRun];
    int slot = unsigned(first) % count;
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      values[j] = load(source + int64_t(load(list + 1 + slot)) * stride);
      slot = slot + 1 == count ? 0 : slot + 1;
    }
    float* out = op.pooled + (int64_t(roi) * op.samples + first) * width + column;
#pragma unroll
    for (int j = 0; j < kRun; ++j)
      if (first + j < op.samples) out[int64_t(j) * width] = values[j];
  }
};

}  // namespace

template <>
void run(Device& device, const AssignCells& op) {
  launch(device, assign_cells, {op.roi_count, kThreads}, op);
}

template <>
void run(Device& device, const PoolPoints& op) {
  int64_t rois = int64_t(op.frames) * op.roi_count;
  int* chosen = device.scratch<int>(rois * (op.samples + 1));
  launch(device, choose_points, {rois, kThreads}, op, chosen);
  launch_elementwise(device, CopyRows{op, chosen, int(ceil_div(op.samples, CopyRows::kRun))});
}

}  // namespace pcdet::cuda
