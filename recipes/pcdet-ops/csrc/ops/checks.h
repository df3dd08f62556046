// Checks of what tensors hold. On the CPU a failure throws. On a GPU it is a device-side assert, as in
// torch's own indexing: nothing waits for the check, and a later call reports the error.
#pragma once

#include <stdio.h>

#include <stdexcept>

#include "core/points.h"
#include "ops/bev_pool.h"

#ifdef __CUDACC__
#undef NDEBUG
#include <assert.h>
#endif

namespace pcdet {

#ifdef __CUDACC__
static __device__ int failures;
#endif

template <class Error, class... Numbers>
PCDET_COLD void fail(const char* format, Numbers... numbers) {
#ifdef __CUDA_ARCH__
  if (atomicAdd(&failures, 1) > 0) return;  // one message, however many threads fail
  printf(format, (long long)numbers...);
  printf("\n");
  assert(!"pcdet_ops: an index or count is out of range");
#else
  char message[200];
  snprintf(message, sizeof message, format, (long long)numbers...);
  throw Error(message);
#endif
}

// On one thread, and not in a PCDET_SIMD function, since it may throw.
template <class Check>
void run_check(const Check& check) {
  for (int64_t row = 0; row < check.rows(); ++row)
    for (int column = 0; column < check.columns(); ++column) check(row, column);
}

// Every index is from `lowest` to `size` - 1.
struct CheckIndices {
  const int* indices;
  int64_t row_count;
  int row_length, lowest, size;

  int64_t rows() const { return row_count; }
  int columns() const { return row_length; }

  PCDET_HD void operator()(int64_t row, int column) const {
    int index = load(indices + row * row_length + column);
    if (index < lowest || index >= size)
      fail<std::out_of_range>("pcdet_ops: index %lld is out of range for an axis of size %lld", index, size);
  }
};

// Every index is -1 or names a point of its own frame.
struct CheckFrameIndices {
  const int* indices;
  Frames frames;
  int slots;

  int64_t rows() const { return frames.queries; }
  int columns() const { return slots; }

  PCDET_HD void operator()(int64_t query, int slot) const {
    int index = load(indices + query * slots + slot), size = frames.of(query).size;
    if (index < -1 || index >= size)
      fail<std::out_of_range>(
          "pcdet_ops: index %lld in row %lld is out of range for its frame of %lld points; "
          "indices count from the start of each frame",
          index, query, size);
  }
};

// The counts of a stacked tensor's frames add up to its number of rows.
struct CheckCounts {
  const int* counts;
  int frames, total;

  int64_t rows() const { return 1; }
  int columns() const { return 1; }

  PCDET_HD void operator()(int64_t, int) const {
    int64_t sum = 0;
    for (int frame = 0; frame < frames; ++frame) {
      int count = load(counts + frame);
      if (count < 0)
        fail<std::invalid_argument>("pcdet_ops: frame %lld has the negative count %lld", frame, count);
      sum += count;
    }
    if (sum != total)
      fail<std::invalid_argument>("pcdet_ops: the frames' counts add up to %lld, but there are %lld rows",
                                  sum, total);
  }
};

// Every run that has rows lies within the features, and names a cell of the grid.
struct CheckIntervals {
  Intervals intervals;

  int64_t rows() const { return intervals.count; }
  int columns() const { return 1; }

  PCDET_HD void operator()(int64_t i, int) const {
    int start = load(intervals.starts + i), length = load(intervals.lengths + i);
    if (length == 0) return;
    if (start < 0 || length < 0 || int64_t(start) + length > intervals.row_count)
      fail<std::out_of_range>("pcdet_ops: a run of %lld rows from row %lld is out of range for %lld rows",
                              length, start, intervals.row_count);
    else if (intervals[i].length == 0)
      fail<std::out_of_range>(
          "pcdet_ops: row %lld of `coords` is out of range for the grid; its order is (h, w, d, b)", start);
  }
};

}  // namespace pcdet
