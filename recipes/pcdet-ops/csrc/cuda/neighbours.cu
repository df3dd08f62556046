#include "cuda/search.cuh"

namespace pcdet::cuda {
namespace {

constexpr int kWarps = 4, kThreads = 32 * kWarps, kIndexThreads = 256;

PCDET_DEVICE int64_t own_query() { return int64_t(blockIdx.x) * kWarps + warp(); }

Geometry one_warp_per_query(int64_t queries) { return {ceil_div(queries, kWarps), kThreads}; }

__global__ void __launch_bounds__(kIndexThreads)
    file_points(const float* points, int size, const SlabIndex index) {
  constexpr int kSlabs = SlabIndex::kSlabs, kGroups = kIndexThreads / SlabIndex::kGroupSize;
  __shared__ uint4 bits[2][kSlabs][kGroups];
  for (int i = threadIdx.x; i < 2 * kSlabs * kGroups; i += kIndexThreads) (&bits[0][0][0])[i] = {};
  int i = blockIdx.x * kIndexThreads + threadIdx.x;
  Point p = Point::at(points, lesser(i, size - 1));
  __syncthreads();
  if (i < size) {
    atomicOr(reinterpret_cast<unsigned*>(bits[0][index.slab(p.x)]) + warp(), 1u << lane());
    atomicOr(reinterpret_cast<unsigned*>(bits[1][index.slab(p.y)]) + warp(), 1u << lane());
  }
  __syncthreads();
  // A slab's bitmap takes in the two slabs beside it.
  for (int j = threadIdx.x; j < 2 * kSlabs * kGroups; j += kIndexThreads) {
    int group = j % kGroups, slab = j / kGroups % kSlabs, axis = j / kGroups / kSlabs;
    uint4 a = bits[axis][(slab + kSlabs - 1) % kSlabs][group], b = bits[axis][slab][group];
    uint4 c = bits[axis][(slab + 1) % kSlabs][group];
    index.bitmap(axis, slab)[blockIdx.x * kGroups + group] = {a.x | b.x | c.x, a.y | b.y | c.y,
                                                              a.z | b.z | c.z, a.w | b.w | c.w};
  }
}

SlabIndex build_index(Device& device, const Search& search) {
  const Frames& frames = search.frames;
  constexpr int kLongestPlainScan = 512;  // points in a frame
  bool worthwhile = frames.queries > 0 && frames.supports > kLongestPlainScan * frames.count;
  if (!worthwhile || frames.supports > kMaxSize || !is_bounded(search.region.radius)) return {};
  int64_t blocks = ceil_div(frames.supports, kIndexThreads);
  int groups = blocks * (kIndexThreads / SlabIndex::kGroupSize);
  SlabIndex index{device.scratch<uint4>(int64_t(2) * SlabIndex::kSlabs * groups), groups,
                  1 / safe_reach(search.region.radius)};
  launch(device, file_points, {blocks, kIndexThreads}, search.points, int(frames.supports), index);
  return index;
}

__global__ void __launch_bounds__(kThreads) ball_query(const BallQuery op, const SlabIndex index) {
  int64_t query = own_query();
  if (query >= op.search.frames.queries) return;
  FirstHits first{op.out + query * op.slots, op.slots};
  Point centre = Point::at(op.search.queries, query);
  visit_neighbours(op.search, index, centre, op.search.frames.of(query),
                   [&](unsigned hits, int point, Point) { return first.add(hits, point); });
  first.finish(op.mark_empty);
}

__global__ void __launch_bounds__(kThreads) neighbour_lists(const NeighbourLists op, const SlabIndex index) {
  __shared__ int lists[kWarps][NeighbourLists::kMaxLength];
  int64_t query = own_query();
  if (query >= op.search.frames.queries) return;
  Point centre = Point::at(op.search.queries, query);
  Frame frame = op.search.frames.of(query);
  FirstHits first{lists[warp()], op.limit};
  visit_neighbours(op.search, index, centre, frame,
                   [&](unsigned hits, int point, Point) { return first.add(hits, point); });
  int length = lesser(first.found, op.limit), start = 0;
  if (lane() == 0) {
    op.start_length[2 * query] = start = atomicAdd(op.total, length);
    op.start_length[2 * query + 1] = length;
  }
  __syncwarp();
  start = from_lane(start, 0);
  for (int i = lane(); i < length; i += 32)
    if (in_range(unsigned(start) + i, op.capacity))
      op.neighbours[start + i] = int(frame.begin) + first.row[i];
}

// Of the lanes in `lanes`, the first one for each value.
PCDET_DEVICE unsigned first_lane_of_each(int value, unsigned lanes) {
  unsigned firsts = 0;
  while (lanes) {
    int first = first_lane(lanes);
    firsts |= 1u << first;
    lanes &= ~ballot(value == from_lane(value, first));
  }
  return firsts;
}

__global__ void __launch_bounds__(kThreads, 8) vector_pool(const VectorPool op, const SlabIndex index) {
  constexpr int kHeld = 128;
  __shared__ int2 held_rows[kWarps][kHeld];  // (point, cell)
  __shared__ int held_counts[kWarps];
  __shared__ unsigned long long block_start;
  int2* rows = held_rows[warp()];
  int64_t query = own_query(), first_cell = query * op.cells();
  int held = 0, accepted = 0;

  // Each lane keeps its own column, so a cell's sums are made in index order, as on the CPU.
  auto pool_held = [&] {
    constexpr int kInFlight = 4;
    __syncwarp();
    for (int column = lane(); held && column < greater(op.cell_channels, 3); column += 32) {
      bool has_feature = column < op.cell_channels, has_offset = op.offsets && column < 3;
      float centre = has_offset ? load(op.search.queries + 3 * query + column) : 0;
      for (int first = 0; first < held; first += kInFlight) {
        float features[kInFlight], coordinates[kInFlight];
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) {
          int64_t point = rows[lesser(first + k, held - 1)].x;
          features[k] = has_feature ? op.feature(point, column) : 0;
          coordinates[k] = has_offset ? load(op.search.points + 3 * point + column) : 0;
        }
#pragma unroll
        for (int k = 0; k < kInFlight; ++k) {
          if (first + k >= held) break;
          int64_t cell = first_cell + rows[first + k].y;
          if (has_feature) op.deposit(op.pooled + cell * op.cell_channels + column, features[k]);
          if (has_offset) op.deposit(op.offsets + 3 * cell + column, coordinates[k] - centre);
        }
      }
    }
  };
  auto write_held = [&](unsigned long long start) {
    for (int i = lane(); i < held; i += 32) op.write_row(start + i, rows[i].x, int(query), rows[i].y);
  };

  if (query < op.search.frames.queries) {
    Point centre = Point::at(op.search.queries, query);
    Frame frame = op.search.frames.of(query);
    visit_neighbours(op.search, index, centre, frame, [&](unsigned hits, int point, Point offset) {
      int cell = op.cell_of(offset);
      int* count = op.cell_counts + first_cell + cell;
      if (op.first_only) {
        __syncwarp();
        unsigned in_empty_cells = accepted ? ballot(has_own_lane(hits) && *count == 0) : hits;
        hits = first_lane_of_each(cell, in_empty_cells);
      }
      bool taken = has_own_lane(hits) && lanes_before(hits) < op.limit - accepted;
      if (taken) {
        rows[held + lanes_before(hits)] = {int(frame.begin) + point, cell};
        if (op.first_only) *count = 1;
        else atomicAdd(count, 1);
      }
      int added = lesser(__popc(hits), op.limit - accepted);
      held += added, accepted += added;
      if (held > kHeld - 32) {
        pool_held();
        unsigned long long start = lane() == 0 ? atomicAdd(op.row_count, (unsigned long long)held) : 0;
        write_held(from_lane(start, 0));
        held = 0;
        __syncwarp();
      }
      return accepted < op.limit;
    });
  }

  // Every query of the call reserves rows from one counter, so a block asks once for all of its own.
  if (lane() == 0) held_counts[warp()] = held;
  pool_held();
  __syncthreads();
  int before = 0, total = 0;
  for (int w = 0; w < kWarps; ++w) {
    if (w == warp()) before = total;
    total += held_counts[w];
  }
  if (total == 0) return;
  if (threadIdx.x == 0) block_start = atomicAdd(op.row_count, (unsigned long long)total);
  __syncthreads();
  write_held(block_start + before);
}

constexpr int kMaxWindow = 1 << 14;

// Divides by multiplying with m, a little above 2^31 / d, and dropping 31 bits. For n and d up to kMaxWindow
// that is exact if n * m / 2^31 exceeds n / d by less than 1 / d, so m may be too large by 1 part in
// kMaxWindow. Rounding m up takes at most d / 2^31 = 2^-17 of that, and kExcess takes 2^-18.
class Divisor {
 public:
  PCDET_DEVICE explicit Divisor(int d) { multiplier_ = unsigned(__fdividef(0x1p31f * (1 + kExcess), d)) + 1; }
  PCDET_DEVICE unsigned divide(unsigned n) const { return __umulhi(2 * n, multiplier_); }

 private:
  // More than the 2^-22 by which the fast division may fall short, so that m is never too small.
  static constexpr float kExcess = 0x1p-18f;

  unsigned multiplier_;
};

// The part of a window's axis that lies in the grid.
struct Extent {
  int first, size;

  PCDET_DEVICE Extent(int centre, int range, int grid) {
    centre = clamp(centre, -range - 1, grid + range);
    first = greater(centre - range, 0);
    size = greater(lesser(centre + range + 1, grid) - first, 0);
  }
};

__global__ void __launch_bounds__(kThreads) voxel_query(const VoxelQuery op) {
  constexpr int kInFlight = 8;
  __shared__ int occupied_items[kWarps][64 * kInFlight];
  int64_t query = own_query();
  if (query >= op.query_count) return;
  const int* at = op.coords + 4 * query;
  int frame = load(at);
  Point centre = Point::at(op.queries, query);
  const Extent z(load(at + 1), op.range_z, op.nz), y(load(at + 2), op.range_y, op.ny),
      x(load(at + 3), op.range_x, op.nx);
  int window = in_range(frame, op.frames) ? z.size * y.size * x.size : 0;
  const int* corner = op.table + ((int64_t(frame) * op.nz + z.first) * op.ny + y.first) * op.nx + x.first;
  const Divisor width(x.size), area(x.size * y.size);
  unsigned line_gap = op.nx - x.size, plane_gap = (op.ny - y.size) * op.nx;

  WarpQueue occupied(occupied_items[warp()]);
  FirstHits first{op.out + query * op.slots, op.slots};
  for (int done = 0; done < window && first.found < op.slots;) {
    int points[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      unsigned step = done + 32 * k + lane();
      unsigned lines_done = width.divide(step), planes_done = area.divide(step);
      unsigned offset = step + lines_done * line_gap + planes_done * plane_gap;
      points[k] = step < window ? load(corner + offset) : -1;
    }
#pragma unroll
    for (int k = 0; k < kInFlight; ++k)
      if (ballot(points[k] >= 0)) occupied.push(points[k] >= 0, points[k]);
    done += 32 * kInFlight;
    while (occupied.size >= (done < window ? 32 : 1) && first.found < op.slots) {
      int point = occupied.pop();
      if (unsigned hits = ballot(op.accepts(point, centre))) first.add(hits, point);
    }
  }
  first.finish(true);
}

}  // namespace

template <>
void run(Device& device, const BallQuery& op) {
  launch(device, ball_query, one_warp_per_query(op.search.frames.queries), op,
         build_index(device, op.search));
}

template <>
void run(Device& device, const NeighbourLists& op) {
  launch(device, neighbour_lists, one_warp_per_query(op.search.frames.queries), op,
         build_index(device, op.search));
}

template <>
void run(Device& device, const VectorPool& op) {
  launch(device, vector_pool, one_warp_per_query(op.search.frames.queries), op,
         build_index(device, op.search));
}

template <>
void run(Device& device, const VoxelQuery& op) {
  double window = (2. * op.range_x + 1) * (2. * op.range_y + 1) * (2. * op.range_z + 1);
  if (window > kMaxWindow || double(op.nz) * op.ny * op.nx > kMaxSize)
    return launch_elementwise(device, SerialVoxelQuery{op});
  launch(device, voxel_query, one_warp_per_query(op.query_count), op);
}

}  // namespace pcdet::cuda
