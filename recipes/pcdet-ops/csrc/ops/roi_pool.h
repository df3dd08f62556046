#pragma once

#include "core/boxes.h"

namespace pcdet {

// Lists the points in each cell of each RoI: a count, then up to `slots - 1` indices in rising order.
struct AssignCells {
  const float *rois, *points;
  int* cell_points;
  int* counts;  // the counts once more, close together
  int roi_count, point_count, nx, ny, nz, slots;

  PCDET_HD int cells() const { return nx * ny * nz; }

  PCDET_HD int cell_of(const Box& box, Point p) const {
    Vec2 local = box.footprint.local(p.x, p.y);
    return (step(local.x, box.footprint.half_x, nx) * ny + step(local.y, box.footprint.half_y, ny)) * nz +
           step(p.z - box.z, box.half_z, nz);
  }

 private:
  static PCDET_HD int step(float offset, float half, int steps) {
    return lesser(int(clamp((offset + half) / (2 * half / steps), 0.f, float(kMaxSize))), steps - 1);
  }
};

struct CellLists {
  const int *cell_points, *counts;
  int64_t cells;  // of all RoIs
  int count_stride, slots, point_count, channels;
  bool mean;

  PCDET_HD int count(int64_t cell) const { return clamp(load(counts + cell * count_stride), 0, slots - 1); }
  PCDET_HD int point(int64_t cell, int i) const { return load(cell_points + cell * slots + 1 + i); }
};

// Takes the lists that AssignCells has just made, and so trusts them.
template <int V>
struct PoolCells {
  CellLists lists;
  const float* features;
  int* argmax;
  float* pooled;

  static constexpr int kInFlight = 4;
  static constexpr int kNanoseconds = 3;
  int64_t rows() const { return lists.cells; }
  int columns() const { return lists.channels / V; }

  PCDET_HD void operator()(int64_t cell, int column) const {
    int count = lists.count(cell);
    Pack<float, V> value = {};
    Pack<int, V> source;
    for (int v = 0; v < V; ++v) source.at[v] = -1;
    for (int first = 0; first < count; first += kInFlight) {
      int points[kInFlight];
      Pack<float, V> read[kInFlight];
      PCDET_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        points[k] = lists.point(cell, lesser(first + k, count - 1));
        read[k] = Pack<float, V>::from(features + int64_t(points[k]) * lists.channels + column * V);
      }
      PCDET_UNROLL
      for (int k = 0; k < kInFlight; ++k) {
        PCDET_UNROLL
        for (int v = 0; v < V; ++v) {
          if (lists.mean) value.at[v] += first + k < count ? read[k].at[v] : 0;
          else if (first + k == 0 || read[k].at[v] > value.at[v])
            value.at[v] = read[k].at[v], source.at[v] = points[k];
        }
      }
    }
    int64_t offset = cell * lists.channels + column * V;
    if (!lists.mean) source.store(argmax + offset);
    if (count == 0) return;
    if (lists.mean)
      for (int v = 0; v < V; ++v) value.at[v] /= count;
    value.store(pooled + offset);
  }
};

template <int V>
struct PoolCellsGrad {
  CellLists lists;
  const int* argmax;
  const float* grad_out;
  float* grad_in;

  static constexpr int kNanoseconds = kOneThread;
  int64_t rows() const { return lists.cells; }
  int columns() const { return lists.channels / V; }

  PCDET_HD void operator()(int64_t cell, int column) const {
    int64_t offset = cell * lists.channels + column * V;
    if (lists.mean) {
      int count = lists.count(cell);
      if (count == 0) return;
      auto grad = Pack<float, V>::from(grad_out + offset);
      for (int v = 0; v < V; ++v) grad.at[v] /= count;
      for (int i = 0; i < count; ++i) {
        int point = lists.point(cell, i);
        for (int v = 0; v < V; ++v) add(point, column * V + v, grad.at[v]);
      }
    } else {
      auto source = Pack<int, V>::from(argmax + offset);
      bool any = false;
      for (int v = 0; v < V; ++v) any |= source.at[v] >= 0;
      if (!any) return;
      auto grad = Pack<float, V>::from(grad_out + offset);
      for (int v = 0; v < V; ++v) add(source.at[v], column * V + v, grad.at[v]);
    }
  }

 private:
  PCDET_HD void add(int point, int channel, float grad) const {
    if (in_range(point, lists.point_count))
      accumulate(grad_in + int64_t(point) * lists.channels + channel, grad);
  }
};

// The first `samples` points of each RoI, repeated to fill up, each as its xyz and then its features.
struct PoolPoints {
  const float *points, *rois, *features;
  float* pooled;
  int* empty;
  int frames, point_count, roi_count, channels, samples;
};

}  // namespace pcdet
