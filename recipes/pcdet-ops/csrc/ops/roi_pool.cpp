#include "ops/roi_pool.h"

#include <algorithm>

#include "core/call.h"
#include "cpu/marks.h"

namespace pcdet {

// Marks which of the points are in the box. It has no branch, and so vectorises.
PCDET_SIMD static void mark_inside(const Box box, const float* points, int count,
                                   uint8_t* __restrict inside) {
  for (int i = 0; i < count; ++i) inside[i] = box.holds(Point::at(points, i));
}

// Calls visit(index) for each point in the box until it returns false.
template <class Visit>
static void visit_inside(const Box& box, const float* points, int size, Visit visit) {
  constexpr int kTile = 1024;
  for (int first = 0; first < size; first += kTile) {
    uint8_t inside[kTile];
    int count = lesser(kTile, size - first);
    mark_inside(box, points + 3 * int64_t(first), count, inside);
    for (int i = next_marked(inside, 0, count); i < count; i = next_marked(inside, i + 1, count))
      if (!visit(first + i)) return;
  }
}

static void compute(const Threads& threads, const AssignCells& op) {
  threads.for_each(op.roi_count, op.point_count, [&](int64_t roi) {
    Box box = Box::of(op.rois + 7 * roi);
    int* lists = op.cell_points + roi * op.cells() * op.slots;
    int* counts = op.counts + roi * op.cells();
    std::fill_n(counts, op.cells(), 0);
    visit_inside(box, op.points, op.point_count, [&](int point) {
      int64_t cell = op.cell_of(box, Point::at(op.points, point));
      if (counts[cell] == op.slots - 1) return true;
      int* list = lists + cell * op.slots;
      list[0] = ++counts[cell];
      list[list[0]] = point;
      return true;
    });
  });
}

static void compute(const Threads& threads, const PoolPoints& op) {
  int64_t numbers_per_roi = int64_t(op.samples) * (3 + op.channels);
  threads.for_each(int64_t(op.frames) * op.roi_count, op.point_count + numbers_per_roi, [&](int64_t roi) {
    int64_t first = roi / op.roi_count * op.point_count;
    std::vector<int64_t> inside;
    visit_inside(Box::of(op.rois + 7 * roi), op.points + 3 * first, op.point_count, [&](int index) {
      inside.push_back(first + index);
      return int(inside.size()) < op.samples;
    });
    if (inside.empty()) {
      op.empty[roi] = 1;
      return;
    }
    float* out = op.pooled + roi * numbers_per_roi;
    for (int row = 0; row < op.samples; ++row) {
      int64_t point = inside[row % inside.size()];
      out = std::copy_n(op.points + 3 * point, 3, out);
      out = std::copy_n(op.features + point * op.channels, op.channels, out);
    }
  });
}

static CellLists cell_lists(Call& call, const int* cell_points, int r, int x, int y, int z, int k, int n,
                            int c) {
  int method = call.integer();
  call.require(method == 0 || method == 1, "`method` must be 0 (maximum) or 1 (mean)");
  call.require(k > 0, "`cell_points` needs at least one slot for each cell, for the count");
  call.require(double(x) * y * z <= kMaxSize, "the grid has too many cells");
  return {cell_points, cell_points, int64_t(r) * x * y * z, k, k, n, c, method == 1};
}

PCDET_FUNCTION(roiaware_pool, "rois, points, features, argmax, cell_points, pooled, method") {
  Size r, n, c, x, y, z, k;
  const float* rois = call.floats({r, 7});
  const float* points = call.floats({n, 3});
  const float* features = call.features({n, c});
  int* argmax = call.ints({r, x, y, z, c});
  int* cell_points = call.ints({r, x, y, z, k});
  float* pooled = call.features_out({r, x, y, z, c});
  CellLists lists = cell_lists(call, cell_points, r, x, y, z, k, n, c);
  if (lists.cells == 0) return;
  int* counts = call.scratch<int>(lists.cells);
  lists.counts = counts, lists.count_stride = 1;
  call.run(AssignCells{rois, points, cell_points, counts, r, n, x, y, z, k});
  if (packable(c, features, argmax, pooled)) return call.run(PoolCells<4>{lists, features, argmax, pooled});
  call.run(PoolCells<1>{lists, features, argmax, pooled});
}

PCDET_FUNCTION(roiaware_pool_grad, "cell_points, argmax, grad_out, grad_in, method") {
  Size r, n, c, x, y, z, k;
  const int* cell_points = call.ints({r, x, y, z, k});
  const int* argmax = call.ints({r, x, y, z, c});
  const float* grad_out = call.features({r, x, y, z, c});
  float* grad_in = call.features_out({n, c});
  CellLists lists = cell_lists(call, cell_points, r, x, y, z, k, n, c);
  if (!lists.mean && packable(c, argmax, grad_out))
    return call.run(PoolCellsGrad<4>{lists, argmax, grad_out, grad_in});
  call.run(PoolCellsGrad<1>{lists, argmax, grad_out, grad_in});
}

PCDET_FUNCTION(roipoint_pool, "points, rois, features, pooled, empty") {
  Size b, n, r, c, s;
  call.run(PoolPoints{call.floats({b, n, 3}), call.floats({b, r, 7}), call.features({b, n, c}),
                      call.features_out({b, r, s, 3 + c}), call.ints({b, r}), b, n, r, c, s});
}

}  // namespace pcdet
