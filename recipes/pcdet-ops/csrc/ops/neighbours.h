// Searches for a query's first neighbours in index order.
#pragma once

#include "core/points.h"

namespace pcdet {

struct Region {
  enum Kind { kOpenBall, kClosedBall, kCube } kind;
  float radius;

  PCDET_HD bool holds(Point offset) const {
    if (kind == kCube)
      return (fabsf(offset.x) <= radius) & (fabsf(offset.y) <= radius) & (fabsf(offset.z) <= radius);
    return kind == kOpenBall ? offset.norm2() < radius * radius : offset.norm2() <= radius * radius;
  }
};

struct Search {
  const float *points, *queries;
  Frames frames;
  Region region;
};

// Writes frame indices. Spare slots repeat the first.
struct BallQuery {
  Search search;
  int* out;
  int slots;
  bool mark_empty;  // with -1 in the first slot
};

// Packs each query's global indices into one buffer, as far as it has room.
struct NeighbourLists {
  static constexpr int kMaxLength = 1000;

  Search search;
  int *neighbours, *start_length, *total;
  int capacity, limit;
};

// Pools the neighbours' features and offsets in a grid of cells round each query.
struct VectorPool {
  Search search;
  const float* features;
  float *pooled, *offsets;  // `offsets` may be null
  int *cell_counts, *rows;
  unsigned long long* row_count;
  int nx, ny, nz, channels, cell_channels, capacity, limit;
  bool first_only;

  Point cell_size = {2 * search.region.radius / nx, 2 * search.region.radius / ny,
                     2 * search.region.radius / nz};

  PCDET_HD int cells() const { return nx * ny * nz; }

  // Only the whole number is clamped, as in OpenPCDet: an offset of exactly +radius spills over.
  PCDET_HD int cell_of(Point offset) const {
    int64_t column = step(offset.x, cell_size.x, nx) * ny + step(offset.y, cell_size.y, ny);
    return int(lesser<int64_t>(column * nz + step(offset.z, cell_size.z, nz), cells() - 1));
  }

  // What a neighbour brings to output channel `e`.
  PCDET_HD float feature(int64_t point, int e) const {
    const float* row = features + point * channels;
    if (first_only || channels == cell_channels) return load(row + channels - cell_channels + e);
    float sum = 0;
    PCDET_NO_UNROLL
    for (int c = e; c < channels; c += cell_channels) sum += load(row + c);
    return sum;
  }

  PCDET_HD void deposit(float* target, float value) const {
    if (first_only) *target = value;
    else accumulate(target, value);
  }

  PCDET_HD void write_row(int64_t row, int point, int query, int cell) const {
    if (row >= capacity) return;
    rows[3 * row] = point, rows[3 * row + 1] = query, rows[3 * row + 2] = cell;
  }

 private:
  PCDET_HD int64_t step(float offset, float size, int steps) const {
    return int(clamp((offset + search.region.radius) / size, 0.f, float(steps)));
  }
};

struct VectorPoolGrad {
  const float* grad_out;
  const int *cell_counts, *sources;
  float* grad_in;
  int row_count, point_count, query_count, cells, channels, cell_channels;

  // A thread takes one output channel of a few rows.
  static constexpr int kRun = 4;
  static constexpr int kNanoseconds = kOneThread;
  int64_t rows() const { return ceil_div(row_count, kRun); }
  int columns() const { return query_count ? cell_channels : 0; }

  PCDET_HD void operator()(int64_t run, int e) const {
    int points[kRun], counts[kRun];
    float grads[kRun];
    PCDET_UNROLL
    for (int k = 0; k < kRun; ++k) {
      const int* row = sources + 3 * lesser<int64_t>(run * kRun + k, row_count - 1);
      int point = load(row), query = load(row + 1), g = load(row + 2);
      bool real = (run * kRun + k < row_count) & in_range(query, query_count) & in_range(g, cells);
      int64_t cell = real ? int64_t(query) * cells + g : 0;
      points[k] = real ? point : -1;
      counts[k] = load(cell_counts + cell);
      grads[k] = load(grad_out + cell * cell_channels + e);
    }
    PCDET_UNROLL
    for (int k = 0; k < kRun; ++k) {
      if (!in_range(points[k], point_count)) continue;
      float grad = counts[k] > 1 ? grads[k] / counts[k] : grads[k],
            *target = grad_in + int64_t(points[k]) * channels;
      PCDET_NO_UNROLL
      for (int c = e; c < channels; c += cell_channels) accumulate(target + c, grad);
    }
  }
};

// Like a ball query, over the occupied voxels of a window; writes global indices.
struct VoxelQuery {
  const float *queries, *points;
  const int *coords, *table;
  int* out;
  int query_count, point_count, frames, nz, ny, nx, range_z, range_y, range_x, slots;
  Region region;

  PCDET_HD bool accepts(int point, Point query) const {
    return in_range(point, point_count) && region.holds(Point::at(points, point) - query);
  }
};

// One query at a time: for the CPU, and for windows too large for the GPU's faster kernel.
struct SerialVoxelQuery : VoxelQuery {
  static constexpr int kNanoseconds = 500;
  int64_t rows() const { return query_count; }
  int columns() const { return 1; }

  PCDET_HD void operator()(int64_t query, int) const {
    const int* at = coords + 4 * query;
    int* row = out + query * slots;
    Point centre = Point::at(queries, query);
    int found = 0;
    if (in_range(at[0], frames))
      for (int64_t z = low(at[1], range_z); z <= high(at[1], range_z, nz) && found < slots; ++z)
        for (int64_t y = low(at[2], range_y); y <= high(at[2], range_y, ny) && found < slots; ++y)
          for (int64_t x = low(at[3], range_x); x <= high(at[3], range_x, nx) && found < slots; ++x) {
            int point = table[((int64_t(at[0]) * nz + z) * ny + y) * nx + x];
            if (accepts(point, centre)) row[found++] = point;
          }
    if (found == 0) row[0] = -1;
    for (int slot = found; found && slot < slots; ++slot) row[slot] = row[0];
  }

 private:
  static PCDET_HD int64_t low(int64_t centre, int range) { return greater<int64_t>(centre - range, 0); }
  static PCDET_HD int64_t high(int64_t centre, int range, int size) {
    return lesser<int64_t>(centre + range, size - 1);
  }
};

}  // namespace pcdet
