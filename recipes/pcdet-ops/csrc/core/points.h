// Points, their distances, and the frames that they belong to.
#pragma once

#include "core/base.h"

namespace pcdet {

struct Point {
  float x, y, z;

  static PCDET_HD Point at(const float* xyz, int64_t index) {
    const float* p = xyz + 3 * index;
    return {load(p), load(p + 1), load(p + 2)};
  }

  PCDET_HD Point operator-(Point other) const { return {x - other.x, y - other.y, z - other.z}; }
  PCDET_HD bool finite() const { return is_finite(x) && is_finite(y) && is_finite(z); }

  // This order of rounding is OpenPCDet's; any other flips near-ties.
  PCDET_HD float norm2() const { return fmaf(z, z, fmaf(x, x, y * y)); }
};

// For cutting space into cells. Beyond this many cells from the origin, all are taken as one; up to it, a
// double tells them apart with bits to spare.
constexpr double kLastCell = 1e12;

// The square of a larger radius may overflow, and then bounds nothing.
PCDET_HD bool is_bounded(float radius) { return fabsf(radius) < 1e18f; }

// No point that a float32 test finds within `radius` is farther than this. The factor is room for rounding;
// the square of an offset below the other term may vanish.
template <class Real = double>
PCDET_HD Real safe_reach(float radius) {
  return Real(fabsf(radius)) * Real(1.001) + Real(1e-18);
}

// The support points that a query may see.
struct Frame {
  int64_t begin;
  int size;
  int64_t queries_end;  // the first query of a later frame
};

// Batched frames (equal sizes, no counts) or stacked ones. Counts are cut to fit the tensors, so that
// wrong ones can reach no other memory.
struct Frames {
  int64_t count, supports, queries;  // the last two are totals
  const int* support_counts;
  const int* query_counts;
  int supports_each, queries_each;

  static Frames batched(int64_t count, int64_t supports, int64_t queries) {
    return {count, count * supports, count * queries, nullptr, nullptr, int(supports), int(queries)};
  }

  static Frames stacked(int64_t count, int64_t supports, const int* support_counts, int64_t queries,
                        const int* query_counts) {
    if (count == 0) return batched(1, 0, queries);
    return {count, supports, queries, support_counts, query_counts, 0, 0};
  }

  PCDET_HD Frame of(int64_t query) const {
    if (!query_counts) {
      int64_t frame = divide(query, queries_each);
      return {frame * supports_each, supports_each, (frame + 1) * queries_each};
    }
    int begin = 0, queries_end = 0;
    PCDET_NO_UNROLL
    for (int frame = 0;; ++frame) {
      int size = clamp(load(support_counts + frame), 0, int(supports) - begin);
      queries_end += clamp(load(query_counts + frame), 0, int(queries) - queries_end);
      if (frame == int(count) - 1) queries_end = int(queries);
      if (int(query) < queries_end) return {begin, size, queries_end};
      begin += size;
    }
  }
};

// The three least (distance, index) pairs seen so far.
struct Nearest {
  float distance[3] = {INFINITY, INFINITY, INFINITY};
  int index[3] = {0, 0, 0};

  // For points that arrive in the order that breaks ties.
  PCDET_HD void offer_in_order(float d, int i) {
    if (d < distance[2]) insert(d, i, d < distance[0], d < distance[1]);
  }

  PCDET_HD void offer(float d, int i) {
    if (d <= distance[2] && beats(d, i, 2)) insert(d, i, beats(d, i, 0), beats(d, i, 1));
  }

 private:
  PCDET_HD bool beats(float d, int i, int slot) const {
    return (d < distance[slot]) | ((d == distance[slot]) & (i < index[slot]));
  }

  PCDET_HD void insert(float d, int i, bool first, bool second) {
    distance[2] = second ? distance[1] : d;
    index[2] = second ? index[1] : i;
    distance[1] = first ? distance[0] : second ? d : distance[1];
    index[1] = first ? index[0] : second ? i : index[1];
    distance[0] = first ? d : distance[0];
    index[0] = first ? i : index[0];
  }
};

}  // namespace pcdet
