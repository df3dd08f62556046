#include "ops/neighbours.h"

#include <algorithm>

#include "core/call.h"
#include "cpu/indexed_frames.h"
#include "cpu/point_grid.h"

namespace pcdet {
namespace {

constexpr int kNanosecondsPerQuery = 300;

// Writes the candidates that are neighbours into `hits`, and returns how many. It has no branch to
// mispredict.
PCDET_SIMD int select_neighbours(const float* points, const int* candidates, int count, Point query,
                                 Region region, int* hits) {
  int found = 0;
  for (int i = 0; i < count; ++i) {
    hits[found] = candidates[i];
    found += region.holds(Point::at(points, candidates[i]) - query);
  }
  return found;
}

class Searcher {
 public:
  Searcher(const Threads& threads, const Search& search)
      : search_(search), grids_(threads, search.frames, [&](Frame frame, int64_t queries) {
          return PointGrid(search.points + 3 * frame.begin, frame.size, search.region.radius, queries);
        }) {}

  // Calls visit(frame index, global index) for each neighbour until it returns false.
  template <class Visit>
  void visit_neighbours(int64_t query, Visit visit) const {
    constexpr int kTile = 32;
    const auto& entry = grids_.of(query);
    const float* points = search_.points + 3 * entry.frame.begin;
    Point centre = Point::at(search_.queries, query);
    for (PointGrid::Candidates rest = entry.index.near(centre); rest.begin < rest.end;) {
      int hits[kTile], count = lesser<int64_t>(kTile, rest.end - rest.begin);
      int found = select_neighbours(points, rest.begin, count, centre, search_.region, hits);
      for (int i = 0; i < found; ++i)
        if (!visit(hits[i], entry.frame.begin + hits[i])) return;
      rest.begin += count;
    }
  }

 private:
  const Search& search_;
  const IndexedFrames<PointGrid> grids_;
};

// Calls collect(query, list) on many threads, then write(query, list) on one, in the order of the queries.
// Batches bound the memory that the lists take.
template <class Item, class Collect, class Write>
void collect_in_order(const Threads& threads, int64_t queries, Collect collect, Write write) {
  constexpr int64_t kBatch = 4096;
  std::vector<std::vector<Item>> lists(lesser(kBatch, queries));
  for (int64_t first = 0; first < queries; first += kBatch) {
    int64_t count = lesser(kBatch, queries - first);
    threads.for_each(count, kNanosecondsPerQuery, [&](int64_t i) {
      lists[i].clear();
      collect(first + i, lists[i]);
    });
    for (int64_t i = 0; i < count; ++i) write(first + i, lists[i]);
  }
}

}  // namespace

static void compute(const Threads& threads, const BallQuery& op) {
  const Searcher searcher(threads, op.search);
  threads.for_each(op.search.frames.queries, kNanosecondsPerQuery, [&](int64_t query) {
    int* row = op.out + query * op.slots;
    int found = 0;
    searcher.visit_neighbours(query, [&](int index, int64_t) {
      row[found++] = index;
      return found < op.slots;
    });
    if (found) std::fill(row + found, row + op.slots, row[0]);
    if (!found && op.mark_empty) row[0] = -1;
  });
}

static void compute(const Threads& threads, const NeighbourLists& op) {
  const Searcher searcher(threads, op.search);
  auto collect = [&](int64_t query, std::vector<int>& points) {
    searcher.visit_neighbours(query, [&](int, int64_t point) {
      points.push_back(int(point));
      return int(points.size()) < op.limit;
    });
  };
  int64_t end = 0;
  auto write = [&](int64_t query, const std::vector<int>& points) {
    op.start_length[2 * query] = int(end);
    op.start_length[2 * query + 1] = int(points.size());
    for (int point : points) {
      if (end < op.capacity) op.neighbours[end] = point;
      ++end;
    }
  };
  collect_in_order<int>(threads, op.search.frames.queries, collect, write);
  *op.total = int(end);
}

static void compute(const Threads& threads, const VectorPool& op) {
  struct Member {
    int point, cell;
  };
  const Searcher searcher(threads, op.search);
  auto pool = [&](int64_t query, std::vector<Member>& members) {
    searcher.visit_neighbours(query, [&](int, int64_t point) {
      Point offset = Point::at(op.search.points, point) - Point::at(op.search.queries, query);
      int g = op.cell_of(offset);
      int64_t cell = query * op.cells() + g;
      if (op.first_only && op.cell_counts[cell]) return true;
      ++op.cell_counts[cell];
      for (int e = 0; e < op.cell_channels; ++e)
        op.deposit(op.pooled + cell * op.cell_channels + e, op.feature(point, e));
      if (op.offsets) {
        float* sum = op.offsets + 3 * cell;
        sum[0] += offset.x, sum[1] += offset.y, sum[2] += offset.z;
      }
      members.push_back({int(point), g});
      return int(members.size()) < op.limit;
    });
  };
  auto write = [&](int64_t query, const std::vector<Member>& members) {
    for (Member member : members) op.write_row((*op.row_count)++, member.point, int(query), member.cell);
  };
  collect_in_order<Member>(threads, op.search.frames.queries, pool, write);
}

static void compute(const Threads& threads, const VoxelQuery& op) { compute(threads, SerialVoxelQuery{op}); }

static Region region_of(int shape, float distance) {
  return {shape == 1 ? Region::kClosedBall : Region::kCube, distance};
}

PCDET_FUNCTION(ball_query, "B, N, M, radius, K, new_xyz, xyz, idx") {
  Size b = call.size(), n = call.size(), m = call.size();
  Region region{Region::kOpenBall, call.real()};
  Size k = call.size();
  const float* queries = call.floats({b, m, 3});
  const float* points = call.floats({b, n, 3});
  int* out = call.ints({b, m, k});
  if (k > 0) call.run(BallQuery{{points, queries, Frames::batched(b, n, m), region}, out, k, false});
}

PCDET_FUNCTION(stack_ball_query, "B, M, radius, K, new_xyz, new_counts, xyz, counts, idx") {
  Size b = call.size(), m = call.size(), n;
  Region region{Region::kOpenBall, call.real()};
  Size k = call.size();
  const float* queries = call.floats({m, 3});
  const int* query_counts = call.ints({b});
  const float* points = call.floats({n, 3});
  Frames frames = Frames::stacked(b, n, call.ints({b}), m, query_counts);
  int* out = call.ints({m, k});
  if (k > 0) call.run(BallQuery{{points, queries, frames, region}, out, k, true});
}

PCDET_FUNCTION(voxel_query,
               "M, Z, Y, X, K, radius, z_range, y_range, x_range, new_xyz, xyz, new_coords, table, idx") {
  Size m = call.size(), z = call.size(), y = call.size(), x = call.size(), k = call.size(), n, b;
  Region region{Region::kClosedBall, call.real()};
  Size range_z = call.size(), range_y = call.size(), range_x = call.size();
  VoxelQuery op{call.floats({m, 3}),
                call.floats({n, 3}),
                call.ints({m, 4}),
                call.ints({b, z, y, x}),
                call.ints({m, k}),
                m,
                n,
                b,
                z,
                y,
                x,
                range_z,
                range_y,
                range_x,
                k,
                region};
  if (k > 0) call.run(op);
}

PCDET_FUNCTION(
    neighbour_lists,
    "xyz, counts, new_xyz, new_counts, neighbors, start_len, total, room, distance, limit, shape") {
  Size b, n, m, length;
  const float* points = call.floats({n, 3});
  const int* counts = call.ints({b});
  const float* queries = call.floats({m, 3});
  Frames frames = Frames::stacked(b, n, counts, m, call.ints({b}));
  int* neighbours = call.ints({length});
  int* start_length = call.ints({m, 2});
  int* total = call.ints({1});
  int capacity = int(lesser<int64_t>(int64_t(call.size()) * m, length));
  float distance = call.real();
  int limit = call.integer();
  limit = limit > 0 ? lesser(limit, NeighbourLists::kMaxLength) : NeighbourLists::kMaxLength;
  Search search{points, queries, frames, region_of(call.integer(), distance)};
  call.run(NeighbourLists{search, neighbours, start_length, total, capacity, limit});
  call.returns(0);
}

static int channels_per_cell(Call& call, int width, int cells, int channels) {
  call.require(cells > 0 && width % cells == 0, "the pooled width must be a multiple of the number of cells");
  int cell_channels = width / cells;
  call.require(cell_channels ? channels > 0 && channels % cell_channels == 0 : channels == 0,
               "the input channels must be a multiple of a cell's output channels");
  return cell_channels;
}

PCDET_FUNCTION(
    vector_pool,
    "xyz, counts, features, new_xyz, new_counts, new_features, new_local_xyz, cell_counts, grouped_idxs, "
    "gx, gy, gz, distance, use_xyz, cap, limit, shape, pooling") {
  Size b, n, m, c, width, offsets_width, g, length;
  const float* points = call.floats({n, 3});
  const int* counts = call.ints({b});
  const float* features = call.features({n, c});
  const float* queries = call.floats({m, 3});
  Frames frames = Frames::stacked(b, n, counts, m, call.ints({b}));
  float* pooled = call.features_out({m, width});
  float* offsets = call.features_out({m, offsets_width});
  int* cell_counts = call.ints({m, g});
  int* rows = call.ints({length, 3});
  Size nx = call.size(), ny = call.size(), nz = call.size();
  float distance = call.real();
  bool use_xyz = call.integer();
  int capacity = lesser<int>(call.size(), length), limit = call.integer();
  Search search{points, queries, frames, region_of(call.integer(), distance)};
  int pooling = call.integer();
  call.require(pooling == 0 || pooling == 1, "`pooling` must be 0 (sum) or 1 (first)");
  call.require(double(nx) * ny * nz == g && offsets_width == 3 * int64_t(g),
               "`cell_counts` must have gx * gy * gz columns, and `new_local_xyz` three times as many");
  int cell_channels = channels_per_cell(call, width, g, c);

  unsigned long long* counter = call.scratch<unsigned long long>(1);
  call.fill(counter, 0, sizeof *counter);
  call.run(VectorPool{search, features, pooled, use_xyz ? offsets : nullptr, cell_counts, rows, counter, nx,
                      ny, nz, c, cell_channels, capacity, limit > 0 ? limit : INT32_MAX, pooling == 1});
  unsigned long long row_count;
  call.download(&row_count, counter, sizeof row_count);
  call.returns(row_count);
}

PCDET_FUNCTION(vector_pool_grad, "grad_out, cell_counts, grouped_idxs, grad_in") {
  Size m, width, g, rows, n, c;
  call.run(VectorPoolGrad{call.features({m, width}), call.ints({m, g}), call.ints({rows, 3}),
                          call.features_out({n, c}), rows, n, m, g, c, channels_per_cell(call, width, g, c)});
}

}  // namespace pcdet
