// The overlap of boxes as OpenPCDet measures it, for the modules under its names.
#pragma once

#include "core/boxes.h"

namespace pcdet {

// A corner this close to the other box counts as inside it, as in OpenPCDet.
constexpr float kCornerMargin = 1e-2f;

// The polygon through those of 16 points that are present, taken by their angle about their mean.
// It has no branch, which suits a warp and a CPU's predictor alike.
class Polygon {
 public:
  static constexpr int kSlots = 16;

  PCDET_HD void set(int slot, bool present, Vec2 point) {
    x_[slot] = present ? point.x : 0, y_[slot] = present ? point.y : 0;
    present_[slot] = present;
  }

  PCDET_HD float area() {
    int count = 0;
    Vec2 sum = {0, 0};
    PCDET_UNROLL
    for (int i = 0; i < kSlots; ++i) count += present_[i], sum.x += x_[i], sum.y += y_[i];
    if (count < 3) return 0;
    float share = 1.f / count;
    // A key is the angle in steps of 2^-24, then the slot. That fills 31 bits.
    constexpr float kStepsPerUnit = 0x1p24f, kAngleLimit = 3, kAfterEveryAngle = 4;
    int keys[kSlots];
    PCDET_UNROLL
    for (int i = 0; i < kSlots; ++i) {
      x_[i] -= sum.x * share, y_[i] -= sum.y * share;
      float angle = clamp(pseudo_angle(x_[i], y_[i]), -kAngleLimit, kAngleLimit);
      keys[i] = int((present_[i] ? angle : kAfterEveryAngle) * kStepsPerUnit) * kSlots + i;
    }
    sort<0, kSlots>(keys);
    int first = keys[0] & (kSlots - 1), previous = first;
    float twice = 0;
    PCDET_UNROLL
    for (int i = 1; i <= kSlots; ++i) {
      int slot = i < count ? keys[i % kSlots] & (kSlots - 1) : first;
      twice += x_[previous] * y_[slot] - y_[previous] * x_[slot];
      previous = slot;
    }
    return fabsf(twice) / 2;
  }

 private:
  // Rises from -2 to 2 as the angle rises from -pi to pi.
  static PCDET_HD float pseudo_angle(float x, float y) {
    constexpr float kNeverZero = 1e-30f;
    return copysignf(1 - x * reciprocal(fabsf(x) + fabsf(y) + kNeverZero), y);
  }

  // A GPU's exact division is a subroutine. A float's bits are nearly its logarithm plus the bits of 1, so
  // taking them from twice the bits of 1 (0x7f000000) guesses the reciprocal. The constant is a little less,
  // which centres the error at 5%; three of Newton's steps then leave only rounding.
  static PCDET_HD float reciprocal(float value) {
    constexpr uint32_t kTwiceTheBitsOfOne = 0x7ef311c7;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = kTwiceTheBitsOfOne - bits;
    float guess;
    memcpy(&guess, &bits, sizeof guess);
    for (int i = 0; i < 3; ++i) guess *= 2 - value * guess;
    return guess;
  }

  // Batcher's odd-even merge sort.
  template <int First, int Count>
  static PCDET_HD void sort(int* keys) {
    if constexpr (Count > 1) {
      sort<First, Count / 2>(keys);
      sort<First + Count / 2, Count / 2>(keys);
      merge<First, Count, 1>(keys);
    }
  }

  template <int First, int Count, int Step>
  static PCDET_HD void merge(int* keys) {
    if constexpr (2 * Step < Count) {
      merge<First, Count, 2 * Step>(keys);
      merge<First + Step, Count, 2 * Step>(keys);
      PCDET_UNROLL
      for (int i = First + Step; i + Step < First + Count; i += 2 * Step) order(keys[i], keys[i + Step]);
    } else {
      order(keys[First], keys[First + Step]);
    }
  }

  static PCDET_HD void order(int& a, int& b) {
    int low = lesser(a, b);
    b = greater(a, b), a = low;
  }

  float x_[kSlots], y_[kSlots];
  int present_[kSlots];
};

// The polygon is OpenPCDet's: it goes through the points where edges cross, and through each corner that is
// in the other box or nearly so. The work is done in a's frame, where distant scenes lose no precision.
PCDET_HD float stock_overlap(const Footprint& a, const Footprint& world_b) {
  Footprint b = world_b.seen_from(a);
  Vec2 along = {b.half_x * b.cos, b.half_x * b.sin}, across = {-b.half_y * b.sin, b.half_y * b.cos};
  // Kept finite, so that an edge along an axis gives no NaN below.
  auto inverse = [](float value) { return clamp(1 / value, -1e30f, 1e30f); };
  Vec2 per_along = {inverse(along.x), inverse(along.y)}, per_across = {inverse(across.x), inverse(across.y)};
  Polygon polygon;
  PCDET_UNROLL
  for (int edge = 0; edge < 4; ++edge) {
    // The edge is middle + t * half, for t from -1 to 1. It is within a from t = enter to t = leave.
    float side = edge < 2 ? 1 : -1, end = edge == 0 || edge == 3 ? 1 : -1;
    Vec2 offset = edge % 2 ? along : across, half = edge % 2 ? across : along,
         per = edge % 2 ? per_across : per_along;
    Vec2 middle = {b.x + side * offset.x, b.y + side * offset.y};
    float x0 = (-a.half_x - middle.x) * per.x, x1 = (a.half_x - middle.x) * per.x;
    float y0 = (-a.half_y - middle.y) * per.y, y1 = (a.half_y - middle.y) * per.y;
    float enter = greater(lesser(x0, x1), lesser(y0, y1)), leave = lesser(greater(x0, x1), greater(y0, y1));
    auto at = [&](float t) { return Vec2{middle.x + t * half.x, middle.y + t * half.y}; };
    polygon.set(edge, (enter < leave) & (fabsf(enter) < 1), at(enter));
    polygon.set(4 + edge, (enter < leave) & (fabsf(leave) < 1), at(leave));
    polygon.set(8 + edge, a.holds(at(end), kCornerMargin), at(end));
    Vec2 corner = {end * a.half_x, side * a.half_y};
    polygon.set(12 + edge, b.holds(b.local(corner.x, corner.y), kCornerMargin), corner);
  }
  return polygon.area();
}

PCDET_HD float shared_area(const Bounds& a, const Bounds& b) {
  return greater(0.f, lesser(a.right, b.right) - greater(a.left, b.left)) *
         greater(0.f, lesser(a.top, b.top) - greater(a.bottom, b.bottom));
}

// Headings are ignored, and there is no margin.
PCDET_HD float upright_overlap(const Footprint& a, const Footprint& b) {
  return shared_area({a.x - a.half_x, a.y - a.half_y, a.x + a.half_x, a.y + a.half_y},
                     {b.x - b.half_x, b.y - b.half_y, b.x + b.half_x, b.y + b.half_y});
}

// Rows of float32 boxes.
struct StockBoxes {
  using Shape = Footprint;

  const float* rows;
  bool rotated = true;  // otherwise every heading is taken as 0

  PCDET_HD Disc disc(int64_t i) const {
    const float* box = rows + 7 * i;
    float diagonal = sqrtf(box[3] * box[3] + box[4] * box[4]);
    return {box[0], box[1], diagonal * Disc::kRadiusPerDiagonal + kCornerMargin};
  }

  PCDET_HD Shape shape(int64_t i) const {
    return rotated ? Shape::of(rows + 7 * i) : Shape::upright(rows + 7 * i);
  }

  static PCDET_HD Bounds bounds(const Shape& shape) { return shape.bounds(kCornerMargin); }

  PCDET_HD float iou(const Shape& a, const Shape& b) const {
    return ratio(rotated ? stock_overlap(a, b) : upright_overlap(a, b), a, b);
  }

  // Never below iou(a, b), whose polygon lies within both boxes grown by the margin.
  PCDET_HD float iou_bound(const Shape& a, const Shape& b) const {
    constexpr float kRoomForRounding = 1.001f;
    if (!rotated) return ratio(upright_overlap(a, b), a, b);
    Shape centred = {0, 0, a.half_x, a.half_y, 1, 0};
    return ratio(kRoomForRounding * shared_area(bounds(centred), bounds(b.seen_from(a))), a, b);
  }

  // Box i of these against box j of the others. OpenPCDet computes kIou3d in Python.
  PCDET_HD float measure(Quantity quantity, int64_t i, const StockBoxes& others, int64_t j) const {
    Shape a = Shape::of(rows + 7 * i), b = Shape::of(others.rows + 7 * j);
    float area = stock_overlap(a, b);
    return quantity == Quantity::kSharedArea ? area : ratio(area, a, b);
  }

 private:
  static PCDET_HD float ratio(float shared, const Shape& a, const Shape& b) {
    constexpr float kLeastUnion = 1e-8f;
    return shared / greater(kLeastUnion, a.area() + b.area() - shared);
  }
};

}  // namespace pcdet
