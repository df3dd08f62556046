// The true overlap of boxes. The work is done in double, where no product of float32 numbers overflows or
// vanishes, and with no tolerance in metres: the scale of a scene makes no difference.
#pragma once

#include <float.h>

#include "core/boxes.h"

namespace pcdet {

// The mean of clamp(x, -limit, limit) as x goes evenly from `from` to `to`.
PCDET_HD double mean_of_clamped(double from, double to, double limit) {
  double low = lesser(from, to), high = greater(from, to);
  double first = clamp(low, -limit, limit), last = clamp(high, -limit, limit);
  if (first == last) return first;
  double below = first - low, within = last - first, above = high - last;
  return (below * first + within * (first + last) / 2 + above * last) / (high - low);
}

// The integral of x dy along an edge, after each of its points is moved to the nearest point of the
// rectangle |x| <= half.x, |y| <= half.y.
PCDET_HD double clamped_edge_integral(Vector2<double> start, Vector2<double> end, Vector2<double> half) {
  double first_y = clamp(start.y, -half.y, half.y), last_y = clamp(end.y, -half.y, half.y);
  if (first_y == last_y) return 0;
  double slope = (end.x - start.x) / (end.y - start.y);
  double first_x = start.x + (first_y - start.y) * slope, last_x = end.x + (last_y - end.y) * slope;
  return (last_y - first_y) * mean_of_clamped(first_x, last_x, half.x);
}

// Whether `other`, which is given in the frame of `box`, is beyond one of that box's sides.
PCDET_HD bool is_beside(const Rectangle<double>& box, const Rectangle<double>& other) {
  Vector2<double> reach = other.reach();
  return (fabs(other.x) >= box.half_x + reach.x) | (fabs(other.y) >= box.half_y + reach.y);
}

// Clamping one rectangle's boundary into the other leaves a path round their intersection, whose area
// Green's theorem gives. Shared edges and corners are no special cases, as they are in polygon clipping.
PCDET_HD double exact_overlap(const Rectangle<double>& a, const Rectangle<double>& b) {
  // In the frame of the smaller one, rounding errors are small against any area that the two can share.
  bool a_is_smaller = a.area() <= b.area();
  const Rectangle<double> small = a_is_smaller ? a : b, world_large = a_is_smaller ? b : a;
  const Rectangle<double> large = world_large.seen_from(small);
  // Data loaders test for exactly 0, which a sum of four rounded terms need not give.
  if (is_beside(small, large) || is_beside(world_large, small.seen_from(world_large))) return 0;

  auto corner = [&](double along, double across) {
    double u = along * large.half_x, v = across * large.half_y;
    return Vector2<double>{large.x + (u * large.cos - v * large.sin),
                           large.y + (u * large.sin + v * large.cos)};
  };
  const Vector2<double> corners[4] = {corner(1, -1), corner(1, 1), corner(-1, 1), corner(-1, -1)};
  double area = 0;
  PCDET_UNROLL
  for (int i = 0; i < 4; ++i)
    area += clamped_edge_integral(corners[i], corners[(i + 1) % 4], {small.half_x, small.half_y});
  return clamp(area, 0., small.area());
}

// Rows of float32 or float64 boxes. A negative extent counts as its absolute value. A box overlaps nothing if
// a number that the measure needs is NaN or too large for float32.
struct ExactBoxes {
  using Shape = Rectangle<double>;

  Reals rows;
  bool rotated = true;  // otherwise every heading is taken as 0

  PCDET_HD Disc disc(int64_t i) const {
    constexpr float kLeastRadius = 1e-18f;  // its square is still a normal float32
    double x = number(i, 0), y = number(i, 1), dx = number(i, 3), dy = number(i, 4);
    double centre_error = (fabs(x) + fabs(y)) * FLT_EPSILON;
    double radius = sqrt(dx * dx + dy * dy) * Disc::kRadiusPerDiagonal + centre_error + kLeastRadius;
    return {float(x), float(y), float(radius)};
  }

  PCDET_HD Shape shape(int64_t i) const {
    double x = number(i, 0), y = number(i, 1), dx = fabs(number(i, 3)), dy = fabs(number(i, 4));
    double heading = rotated ? number(i, 6) : 0;
    if (!(usable(x) & usable(y) & usable(dx) & usable(dy) & usable(heading))) return {0, 0, 0, 0, 1, 0};
    Vector2<double> turn = direction(heading);
    return {x, y, dx / 2, dy / 2, turn.x, turn.y};
  }

  static PCDET_HD Bounds bounds(const Shape& shape) { return shape.bounds(0); }

  PCDET_HD float iou(const Shape& a, const Shape& b) const {
    return ratio(exact_overlap(a, b), a.area(), b.area());
  }

  // Never below iou(a, b), and much quicker: b is replaced by its bounds in a's frame.
  PCDET_HD float iou_bound(const Shape& a, const Shape& world_b) const {
    constexpr double kRoomForRounding = 1.001;
    Shape b = world_b.seen_from(a);
    Vector2<double> reach = b.reach();
    double shared = shared_length(b.x, a.half_x, reach.x) * shared_length(b.y, a.half_y, reach.y);
    return ratio(lesser(kRoomForRounding * shared, lesser(a.area(), b.area())), a.area(), b.area());
  }

  // Box i of these against box j of the others.
  PCDET_HD float measure(Quantity quantity, int64_t i, const ExactBoxes& others, int64_t j) const {
    Shape a = shape(i), b = others.shape(j);
    double area = exact_overlap(a, b);
    if (quantity == Quantity::kSharedArea) return float(area);
    if (quantity == Quantity::kIouBev) return ratio(area, a.area(), b.area());
    double z_a = number(i, 2), height_a = fabs(number(i, 5));
    double z_b = others.number(j, 2), height_b = fabs(others.number(j, 5));
    if (!(usable(z_a) & usable(z_b) & usable(height_a) & usable(height_b))) return 0;
    double height = shared_length(z_b - z_a, height_a / 2, height_b / 2);
    return ratio(area * height, a.area() * height_a, b.area() * height_b);
  }

 private:
  PCDET_HD double number(int64_t i, int column) const { return rows[7 * i + column]; }

  static PCDET_HD bool usable(double value) { return fabs(value) <= FLT_MAX; }

  // Of two intervals whose centres are `offset` apart.
  static PCDET_HD double shared_length(double offset, double half_a, double half_b) {
    double half_short = lesser(half_a, half_b), half_long = greater(half_a, half_b);
    return clamp((half_long - fabs(offset)) + half_short, 0., 2 * half_short);
  }

  // Intersection over union. `shared` is at most the lesser size, so this is at most 1.
  static PCDET_HD float ratio(double shared, double size_a, double size_b) {
    return shared > 0 ? float(shared / (size_a + size_b - shared)) : 0;
  }
};

}  // namespace pcdet
