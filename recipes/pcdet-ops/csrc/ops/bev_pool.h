#pragma once

#include "core/base.h"

namespace pcdet {

// Runs of rows that each belong to one cell of a [frames, depth, height, width] grid.
struct Intervals {
  const int *coords, *lengths, *starts;
  int row_count, count, frames, depth, height, width;

  struct Interval {
    int start, length, cell;
  };

  // One that starts outside the rows, or names a cell outside the grid, is empty.
  PCDET_HD Interval operator[](int64_t i) const {
    int start = load(starts + i);
    if (!in_range(start, row_count)) return {};
    const int* at = coords + 4 * int64_t(start);
    int h = load(at), w = load(at + 1), d = load(at + 2), b = load(at + 3);
    if (!(in_range(h, height) && in_range(w, width) && in_range(d, depth) && in_range(b, frames))) return {};
    return {start, clamp(load(lengths + i), 0, row_count - start),
            ((b * depth + d) * height + h) * width + w};
  }
};

template <int V>
struct BevPool {
  Intervals intervals;
  const float* features;
  float* grid;
  int channels;

  static constexpr int kNanoseconds = 20;
  int64_t rows() const { return intervals.count; }
  int columns() const { return channels / V; }

  PCDET_HD void operator()(int64_t i, int column) const {
    Intervals::Interval interval = intervals[i];
    if (interval.length == 0) return;
    const float* next = features + int64_t(interval.start) * channels + column * V;
    Pack<float, V> sum = {};
    // Cells near a camera have thousands of rows, and must not wait for them one by one.
    add_rows<16>(sum, next, interval.length);
    add_rows<4>(sum, next, interval.length);
    add_rows<1>(sum, next, interval.length);
    sum.store(grid + int64_t(interval.cell) * channels + column * V);
  }

 private:
  template <int InFlight>
  PCDET_HD void add_rows(Pack<float, V>& sum, const float*& next, int& left) const {
    for (; left >= InFlight; left -= InFlight) {
      Pack<float, V> values[InFlight];
      PCDET_UNROLL
      for (int j = 0; j < InFlight; ++j, next += channels) values[j] = Pack<float, V>::from(next);
      PCDET_UNROLL
      for (int j = 0; j < InFlight; ++j)
        for (int v = 0; v < V; ++v) sum.at[v] += values[j].at[v];
    }
  }
};

// Knowing each row's cell, the gradient is written in one pass, with no zeroing before it.
struct LabelRows {
  Intervals intervals;
  int* cells;

  static constexpr int kLanes = 8;
  static constexpr int kNanoseconds = 5;
  int64_t rows() const { return intervals.count; }
  int columns() const { return kLanes; }

  PCDET_HD void operator()(int64_t i, int lane) const {
    Intervals::Interval interval = intervals[i];
    for (int row = lane; row < interval.length; row += kLanes) cells[interval.start + row] = interval.cell;
  }
};

template <int V>
struct BevPoolGrad {
  const int* cells;
  const float* grid;
  float* grad_in;
  int row_count, channels;

  static constexpr int kRun = 4;
  static constexpr int kNanoseconds = 2 * kRun;
  int64_t rows() const { return ceil_div(row_count, kRun); }
  int columns() const { return channels / V; }

  PCDET_HD void operator()(int64_t run, int column) const {
    Pack<float, V> grads[kRun] = {};
    PCDET_UNROLL
    for (int j = 0; j < kRun; ++j) {
      int cell = run * kRun + j < row_count ? load(cells + run * kRun + j) : -1;
      if (cell >= 0) grads[j] = Pack<float, V>::from(grid + int64_t(cell) * channels + column * V);
    }
    PCDET_UNROLL
    for (int j = 0; j < kRun; ++j)
      if (run * kRun + j < row_count) grads[j].store(grad_in + (run * kRun + j) * channels + column * V);
  }
};

}  // namespace pcdet
