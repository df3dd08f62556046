#include "ops/points_in_boxes.h"

#include "core/call.h"

namespace pcdet {
namespace {

// Up to 64 boxes, filed by the slabs of the x and y axes that they touch. Two table look-ups leave few
// boxes to test a point against. Slab numbers wrap round, so the scene may have any extent.
class BoxGroup {
 public:
  static constexpr int kCapacity = 64;

  BoxGroup(const float* boxes, int count, float margin) : margin_(margin) {
    // A box of the mean width, in metres, touches about this many slabs. These affect only the speed.
    constexpr float kSlabsPerBox = 8, kWidestBox = 1e3f, kNeverZero = 1e-3f;
    Bounds bounds[kCapacity];
    float sides = 0;
    for (int i = 0; i < count; ++i) {
      boxes_[i] = Box::of(boxes + 7 * i);
      bounds[i] = boxes_[i].footprint.bounds(margin);
      sides += clamp(bounds[i].right - bounds[i].left, 0.f, kWidestBox);
    }
    scale_ = kSlabsPerBox * count / (sides + kNeverZero);
    for (int i = 0; i < count; ++i) {
      file(by_x_, bounds[i].left, bounds[i].right, i);
      file(by_y_, bounds[i].bottom, bounds[i].top, i);
    }
  }

  // Calls visit(point, box) for each point inside each box, boxes in rising order.
  template <class Visit>
  void match(const float* points, int count, Visit visit) const {
    constexpr int kTile = 512;
    int slabs[3 * kTile];
    for (int64_t first = 0; first < count; first += kTile) {
      int size = lesser<int64_t>(kTile, count - first);
      to_slabs(points + 3 * first, 3 * size, scale_, slabs);
      for (int i = 0; i < size; ++i) {
        for (uint64_t near = by_x_[slabs[3 * i]] & by_y_[slabs[3 * i + 1]]; near; near &= near - 1) {
          int box = __builtin_ctzll(near);
          if (boxes_[box].holds(Point::at(points, first + i), margin_)) visit(first + i, box);
        }
      }
    }
  }

 private:
  static constexpr int kSlabs = 512;
  static constexpr float kLastSlab = 1e9f;  // fits an int

  static PCDET_HD int slab(float value, float scale) {
    return int(clamp(value * scale, -kLastSlab, kLastSlab));
  }

  // Doing z too keeps the loop contiguous, and so vectorised.
  PCDET_SIMD static void to_slabs(const float* values, int count, float scale, int* slabs) {
    for (int i = 0; i < count; ++i) slabs[i] = slab(values[i], scale) & (kSlabs - 1);
  }

  void file(uint64_t* table, float low, float high, int box) {
    int first = slab(low, scale_), last = lesser(slab(high, scale_), first + kSlabs - 1);
    for (int i = first; i <= last; ++i) table[i & (kSlabs - 1)] |= uint64_t(1) << box;
  }

  Box boxes_[kCapacity];
  uint64_t by_x_[kSlabs] = {}, by_y_[kSlabs] = {};
  float margin_, scale_;
};

template <class Visit>
void match(const float* boxes, int box_count, const float* points, int point_count, float margin,
           Visit visit) {
  for (int64_t first = 0; first < box_count; first += BoxGroup::kCapacity) {
    BoxGroup group(boxes + 7 * first, lesser<int64_t>(BoxGroup::kCapacity, box_count - first), margin);
    group.match(points, point_count, [&](int64_t point, int box) { visit(point, first + box); });
  }
}

}  // namespace

static void compute(const Threads& threads, const FirstBox& op) {
  threads.for_each(
      op.frames, double(op.point_count) * ceil_div(op.box_count, BoxGroup::kCapacity), [&](int64_t frame) {
        std::vector<bool> found(op.point_count);
        match(op.boxes + 7 * frame * op.box_count, op.box_count, op.points + 3 * frame * op.point_count,
              op.point_count, kPointMargin, [&](int64_t point, int64_t box) {
                if (!found[point]) op.out[frame * op.point_count + point] = int(box);
                found[point] = true;
              });
      });
}

PCDET_FUNCTION(points_in_boxes, "boxes, points, out") {
  Size b, t, n;
  call.run(FirstBox{call.floats({b, t, 7}), call.floats({b, n, 3}), call.ints({b, n}), b, t, n});
}

// `out` arrives zeroed. Writing the zeros again would take longer than all the rest.
PCDET_FUNCTION(points_in_boxes_cpu, "boxes, points, out") {
  constexpr float kMargin = 1e-2f;  // OpenPCDet's, for this function only
  call.cpu_only();
  Size t, n;
  const float* boxes = call.floats({t, 7});
  const float* points = call.floats({n, 3});
  int* out = call.ints({t, n});
  Call::Unlocked unlocked;
  match(boxes, t, points, n, kMargin, [=](int64_t point, int64_t box) { out[box * n + point] = 1; });
}

}  // namespace pcdet
