#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/nearest.h"

namespace pcdet::cuda {
namespace {

constexpr int kThreads = 256, kEach = 8, kTile = kThreads * kEach;
constexpr int kSide = 48, kCells = kSide * kSide;

// A tile of points in shared memory, ordered by the cells of a grid over x and y.
struct Tile {
  float4 points[kTile];  // w holds the index
  int starts[kCells + 1];
};

// Cell numbers never fall as a coordinate rises.
struct Grid {
  float left, bottom, scale;

  PCDET_DEVICE int column(float x) const { return int(clamp((x - left) * scale, 0.f, kSide - 1.f)); }
  PCDET_DEVICE int row(float y) const { return int(clamp((y - bottom) * scale, 0.f, kSide - 1.f)); }
  PCDET_DEVICE int cell(Point p) const { return row(p.y) * kSide + column(p.x); }
};

PCDET_DEVICE Grid sort_tile(Tile& tile, const float* points, int first, int end) {
  Point p[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    p[k] = Point::at(points, lesser<int>(first + k * kThreads + threadIdx.x, end - 1));
  Span x, y;
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    if (p[k].finite()) x.add(p[k].x), y.add(p[k].y);
  __syncthreads();
  for (int cell = threadIdx.x; cell < kCells; cell += kThreads) tile.starts[cell] = 0;
  x = x.of_block(), y = y.of_block();
  constexpr float kFiniteScale = 1e30f;  // for points that all coincide
  Grid grid{x.low, y.low, clamp(kSide / fmaxf(x.high - x.low, y.high - y.low), 0.f, kFiniteScale)};
  int ranks[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    if (first + k * kThreads + threadIdx.x < end) ranks[k] = atomicAdd(&tile.starts[grid.cell(p[k])], 1);
  int total = block_offsets<kCells / kThreads>(tile.starts);
  if (threadIdx.x == 0) tile.starts[kCells] = total;
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    if (int i = first + k * kThreads + threadIdx.x; i < end)
      tile.points[tile.starts[grid.cell(p[k])] + ranks[k]] = {p[k].x, p[k].y, p[k].z, __int_as_float(i)};
  __syncthreads();
  return grid;
}

struct Window {
  int left, right, bottom, top;  // cells, inclusive

  PCDET_DEVICE bool holds(const Window& other) const {
    return left <= other.left && other.right <= right && bottom <= other.bottom && other.top <= top;
  }
};

// One flat loop over the window's rows, since the lanes' rows differ in length.
PCDET_DEVICE void search_window(const Tile& tile, Window window, Point query, Nearest& nearest) {
  constexpr int kStride = 4;
  for (int row = window.bottom, next = 0, end = 0; next < end || row <= window.top; next += kStride) {
    if (next >= end) {
      next = tile.starts[row * kSide + window.left], end = tile.starts[row * kSide + window.right + 1];
      ++row;
    }
    float distances[kStride];
    int indices[kStride];
#pragma unroll
    for (int k = 0; k < kStride; ++k) {
      distances[k] = NAN, indices[k] = 0;
      if (next + k >= end) continue;
      float4 p = tile.points[next + k];
      distances[k] = (Point{p.x, p.y, p.z} - query).norm2(), indices[k] = __float_as_int(p.w);
    }
#pragma unroll
    for (int k = 0; k < kStride; ++k) nearest.offer(distances[k], indices[k]);
  }
}

// Searches ever larger windows, until one holds every cell within reach of the third nearest point.
PCDET_DEVICE void search_tile(const Tile& tile, Grid grid, Point query, Nearest& nearest) {
  auto within_reach = [&] {
    float reach = safe_reach<float>(sqrtf(nearest.distance[2]));
    return Window{grid.column(query.x - reach), grid.column(query.x + reach), grid.row(query.y - reach),
                  grid.row(query.y + reach)};
  };
  const Nearest before = nearest;
  int column = grid.column(query.x), row = grid.row(query.y);
  Window needed = within_reach();
  for (int radius = 1;; radius *= 3) {
    Window window = {greater(needed.left, column - radius), lesser(needed.right, column + radius),
                     greater(needed.bottom, row - radius), lesser(needed.top, row + radius)};
    nearest = before;
    search_window(tile, window, query, nearest);
    needed = within_reach();
    if (window.holds(needed) || radius >= kSide) return;
  }
}

__global__ void __launch_bounds__(kThreads) three_nearest(const ThreeNearest op) {
  __shared__ Tile tile;
  int64_t begin = int64_t(blockIdx.x) * kThreads, end = lesser(begin + kThreads, op.frames.queries);
  int64_t query = begin + threadIdx.x;
  Point centre = Point::at(op.queries, lesser(query, end - 1));
  while (begin < end) {
    Frame frame = op.frames.of(begin);
    bool active = begin <= query && query < lesser(end, frame.queries_end);
    Nearest nearest;
    for (int first = 0; first < frame.size; first += kTile) {
      Grid grid = sort_tile(tile, op.points + 3 * frame.begin, first, lesser(first + kTile, frame.size));
      if (active) search_tile(tile, grid, centre, nearest);
    }
    if (active) op.write(query, frame, nearest);
    begin = frame.queries_end;
  }
}

constexpr int kListWarps = 2;

// One warp handles one list, and each lane one centre.
__global__ void __launch_bounds__(32 * kListWarps) three_nearest_listed(const ThreeNearestListed op) {
  __shared__ float4 staged_by_warp[kListWarps][32];
  float4* staged = staged_by_warp[warp()];
  int64_t query = int64_t(blockIdx.x) * kListWarps + warp();
  if (query >= op.query_count) return;
  const ThreeNearestListed::List list = op.list(query);
  auto index_at = [&](int position) { return position < list.length ? load(list.points + position) : -1; };
  for (int g = lane(); g - lane() < op.centre_count; g += 32) {
    int64_t i = query * op.centre_count + lesser(g, op.centre_count - 1);
    Point centre = Point::at(op.centres, i);
    auto distance_to = [&](float4 p) { return (Point{p.x, p.y, p.z} - centre).norm2(); };
    Nearest nearest;
    // Indices are read two steps ahead, and points one.
    int index = index_at(lane()), next_index = index_at(32 + lane());
    Point point = op.point(index);
    for (int done = 0; done < list.length; done += 32) {
      __syncwarp();
      staged[lane()] = {point.x, point.y, point.z, __int_as_float(index)};
      __syncwarp();
      point = op.point(index = next_index);
      next_index = index_at(done + 64 + lane());
      // Some lane or other wants nearly every point, so each lane first marks its own few.
      unsigned near = ~0u >> (32 - lesser(32, list.length - done));
      if (done > 0) {
        near = 0;
#pragma unroll
        for (int j = 0; j < 32; ++j)
          if (distance_to(staged[j]) < nearest.distance[2]) near |= 1u << j;
      }
      for (; near; near &= near - 1) {
        float4 p = staged[first_lane(near)];
        nearest.offer_in_order(distance_to(p), __float_as_int(p.w));
      }
    }
    if (g < op.centre_count) op.write(i, nearest);
  }
}

}  // namespace

template <>
void run(Device& device, const ThreeNearest& op) {
  launch(device, three_nearest, {ceil_div(op.frames.queries, kThreads), kThreads}, op);
}

template <>
void run(Device& device, const ThreeNearestListed& op) {
  launch(device, three_nearest_listed, {ceil_div(op.query_count, kListWarps), 32 * kListWarps}, op);
}

}  // namespace pcdet::cuda
