#pragma once

#include "core/exact_boxes.h"
#include "core/stock_boxes.h"

namespace pcdet {

enum Verdict : uint8_t { kUndecided = 0, kKept = 1, kSuppressed = 2 };

// Boxes come best first. The three tests go from cheap to exact, and each implies the one before.
template <class Boxes>
struct Nms {
  using Shape = typename Boxes::Shape;

  Boxes boxes;
  uint8_t* verdicts;
  int count;
  float threshold;

  PCDET_HD Bounds reach(const Shape& box) const {
    // Below zero, even disjoint boxes suppress each other.
    return threshold < 0 ? Bounds{-INFINITY, -INFINITY, INFINITY, INFINITY} : Boxes::bounds(box);
  }

  PCDET_HD bool may_suppress(const Shape& a, const Shape& b) const {
    return boxes.iou_bound(a, b) > threshold;
  }
  PCDET_HD bool suppresses(const Shape& a, const Shape& b) const { return boxes.iou(a, b) > threshold; }
};

}  // namespace pcdet
