// Boxes (x, y, z, dx, dy, dz, heading): their shape and what they hold.
#pragma once

#include "core/points.h"

namespace pcdet {

template <class Real>
struct Vector2 {
  Real x, y;
};

using Vec2 = Vector2<float>;

struct alignas(16) Bounds {
  float left, bottom, right, top;

  PCDET_HD bool meets(const Bounds& other) const {
    return (left <= other.right) & (other.left <= right) & (bottom <= other.top) & (other.bottom <= top);
  }
};

// Boxes whose discs do not meet share no area. It takes no trigonometry.
struct Disc {
  float x, y, radius;

  // Half of a diagonal, with room for rounding.
  static constexpr float kRadiusPerDiagonal = 0.5001f;

  PCDET_HD bool meets(const Disc& other) const {
    float dx = x - other.x, dy = y - other.y, reach = radius + other.radius;
    return dx * dx + dy * dy <= reach * reach;
  }
};

PCDET_COLD Vector2<double> direction_of_any(double heading) {
  double sine, cosine;
  sincos(heading, &sine, &cosine);
  return {cosine, sine};
}

// The cosine and sine. The two devices' own functions differ in the last bit, and are slower.
PCDET_HD Vector2<double> direction(double heading) {
  // pi/2 in two parts. The first has 33 bits, so its product with a number of turns below 2^20 is exact.
  constexpr double kQuarterTurnHigh = 1.57079632673412561417, kQuarterTurnLow = 6.07710050650619224932e-11;
  constexpr float kTurnsPerRadian = float(2 / M_PI), kLargestHeading = 1e5f;
  float rough = float(heading);
  if (!(fabsf(rough) < kLargestHeading)) return direction_of_any(heading);
  int turns = int(rough * kTurnsPerRadian + copysignf(0.5f, rough));
  double r = heading - turns * kQuarterTurnHigh - turns * kQuarterTurnLow, q = r * r;
  // Within an eighth of a turn, these terms of Taylor's series are right to 1e-11.
  double sine =
      r + r * q * (-1. / 6 + q * (1. / 120 + q * (-1. / 5040 + q * (1. / 362880 - q * (1. / 39916800)))));
  double cosine =
      1 + q * (-0.5 + q * (1. / 24 +
                           q * (-1. / 720 + q * (1. / 40320 + q * (-1. / 3628800 + q * (1. / 479001600))))));
  Vector2<double> turned = turns & 1 ? Vector2<double>{-sine, cosine} : Vector2<double>{cosine, sine};
  return turns & 2 ? Vector2<double>{-turned.x, -turned.y} : turned;
}

// A box seen from above.
template <class Real>
struct alignas(2 * sizeof(Real)) Rectangle {
  Real x, y, half_x, half_y, cos, sin;

  static PCDET_HD Rectangle upright(const Real* box) {
    return {box[0], box[1], box[3] / 2, box[4] / 2, 1, 0};
  }

  static PCDET_HD Rectangle of(const Real* box) {
    Rectangle rectangle = upright(box);
    Vector2<double> heading = direction(box[6]);
    rectangle.cos = Real(heading.x), rectangle.sin = Real(heading.y);
    return rectangle;
  }

  PCDET_HD Real area() const { return 4 * half_x * half_y; }

  PCDET_HD Vector2<Real> local(Real world_x, Real world_y) const {
    Real dx = world_x - x, dy = world_y - y;
    return {dx * cos + dy * sin, dy * cos - dx * sin};
  }

  PCDET_HD bool holds(Vector2<Real> local, Real margin) const {
    return (fabs(local.x) < half_x + margin) & (fabs(local.y) < half_y + margin);
  }

  PCDET_HD Rectangle seen_from(const Rectangle& other) const {
    Vector2<Real> centre = other.local(x, y);
    Real relative_cos = cos * other.cos + sin * other.sin, relative_sin = sin * other.cos - cos * other.sin;
    return {centre.x, centre.y, half_x, half_y, relative_cos, relative_sin};
  }

  // How far the corners are from the centre along x and y, when each side is moved out by `margin`.
  PCDET_HD Vector2<Real> reach(Real margin = 0, Real scale = 1) const {
    Real u = (fabs(half_x) + margin) * scale, v = (fabs(half_y) + margin) * scale;
    return {u * fabs(cos) + v * fabs(sin), u * fabs(sin) + v * fabs(cos)};
  }

  // Encloses the rectangle grown by `margin`. Rounding keeps order, so it parts no bounds that meet.
  PCDET_HD Bounds bounds(Real margin) const {
    constexpr Real kRoomForRounding = 1.0001f;
    Vector2<Real> half = reach(margin, kRoomForRounding);
    return {float(x - half.x), float(y - half.y), float(x + half.x), float(y + half.y)};
  }
};

using Footprint = Rectangle<float>;

// A point this close to a side counts as inside, as in OpenPCDet.
constexpr float kPointMargin = 1e-5f;

struct Box {
  Footprint footprint;
  float z, half_z;

  static PCDET_HD Box of(const float* box) { return {Footprint::of(box), box[2], box[5] / 2}; }

  PCDET_HD bool holds(Point p, float margin = kPointMargin) const {
    return (fabsf(p.z - z) <= half_z) & footprint.holds(footprint.local(p.x, p.y), margin);
  }
};

// What is measured of two boxes.
enum class Quantity { kSharedArea, kIouBev, kIou3d };

}  // namespace pcdet
