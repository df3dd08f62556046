// Finds a query's neighbours in index order, a warp at a time.
//
// The x and y axes are cut into slabs as wide as the radius. For each slab, a bitmap marks the points in it
// or beside it. The AND of a query's two bitmaps leaves a few candidates, already in index order. Slab
// numbers wrap round, so there is no bounding box for an outlier to spoil, and nothing to sort.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/neighbours.h"

namespace pcdet::cuda {

struct SlabIndex {
  static constexpr int kSlabs = 128;
  static constexpr int kGroupBits = 7, kGroupSize = 1 << kGroupBits;  // the points that one uint4 marks

  uint4* bitmaps = nullptr;  // [axis][slab][groups]; null if a plain scan is quicker
  int groups = 0;
  double scale = 0;

  // In double, so that points far from the origin are still filed to within a slab.
  PCDET_DEVICE int slab(float coordinate) const {
    return int(__double2ll_rd(clamp(coordinate * scale, -kLastCell, kLastCell)) & (kSlabs - 1));
  }

  PCDET_DEVICE uint4* bitmap(int axis, int slab) const {
    return bitmaps + int64_t(axis * kSlabs + slab) * groups;
  }
};

// The first neighbours of a row of indices, with the spare slots repeating the first.
struct FirstHits {
  int* row;
  int slots;
  int found = 0, first = 0;

  // Returns whether there is room for more.
  PCDET_DEVICE bool add(unsigned hits, int index) {
    if (found == 0) first = from_lane(index, first_lane(hits));
    int slot = found + lanes_before(hits);
    if (has_own_lane(hits) && slot < slots) row[slot] = index;
    found += __popc(hits);
    return found < slots;
  }

  PCDET_DEVICE void finish(bool mark_empty) const {
    if (found == 0 && mark_empty && lane() == 0) row[0] = -1;
    for (int slot = found + lane(); found && slot < slots; slot += 32) row[slot] = first;
  }
};

// Each lane has 128 bits, of which `own` are set; `through` is the running sum of `own`. Returns the
// position, among the warp's 32 * 128 bits, of the set bit that has `rank` set bits below it.
PCDET_DEVICE int nth_bit_of_warp(uint4 bits, int own, int through, int rank) {
  int owner = 0;  // found by bisection
#pragma unroll
  for (int step = 16; step; step /= 2)
    if (from_lane(through, owner + step - 1) <= rank) owner += step;
  rank -= from_lane(through - own, owner);
  int position = owner * SlabIndex::kGroupSize;
  unsigned low = from_lane(bits.x, owner), high = from_lane(bits.y, owner);
  unsigned third = from_lane(bits.z, owner), fourth = from_lane(bits.w, owner);
  // Narrows the owner's four words down to two, and then to one.
  if (int passed = __popc(low) + __popc(high); rank >= passed) {
    rank -= passed, position += 64;
    low = third, high = fourth;
  }
  if (int passed = __popc(low); rank >= passed) {
    rank -= passed, position += 32;
    low = high;
  }
  return position + nth_bit(low, rank);
}

// Calls visit(lanes with a neighbour, its frame index, its offset) until that returns false.
template <class Visit>
PCDET_DEVICE void visit_neighbours(const Search& search, const SlabIndex& index, Point centre, Frame frame,
                                   Visit visit) {
  if (frame.size == 0) return;
  const float* points = search.points + 3 * frame.begin;
  auto offer = [&](int candidate) {
    bool real = in_range(candidate, frame.size);
    Point offset = Point::at(points, real ? candidate : 0) - centre;
    unsigned hits = ballot(real & search.region.holds(offset));
    return !hits || visit(hits, candidate, offset);
  };
  if (!index.bitmaps) {
    for (int first = 0; first < frame.size; first += 32)
      if (!offer(first + lane())) return;
    return;
  }

  const uint4 *by_x = index.bitmap(0, index.slab(centre.x)), *by_y = index.bitmap(1, index.slab(centre.y));
  int begin = int(frame.begin), last_group = (begin + frame.size - 1) >> SlabIndex::kGroupBits;
  uint4 next_x = {}, next_y = {};
  auto fetch = [&](int group) {
    next_x = {};
    if (group <= last_group) next_x = load(by_x + group), next_y = load(by_y + group);
  };
  fetch((begin >> SlabIndex::kGroupBits) + lane());
  for (int group = begin >> SlabIndex::kGroupBits; group <= last_group; group += 32) {
    uint4 bits = {next_x.x & next_y.x, next_x.y & next_y.y, next_x.z & next_y.z, next_x.w & next_y.w};
    fetch(group + 32 + lane());
    if (!ballot(bits.x | bits.y | bits.z | bits.w)) continue;
    int own = __popc(bits.x) + __popc(bits.y) + __popc(bits.z) + __popc(bits.w);
    int through = warp_running_sum(own), total = from_lane(through, 31);
    for (int done = 0; done < total; done += 32) {
      // Lane i takes candidate done + i, from whichever lane holds its bit.
      int rank = done + lane();
      int point = group * SlabIndex::kGroupSize + nth_bit_of_warp(bits, own, through, rank);
      if (!offer(rank < total ? point - begin : -1)) return;
    }
  }
}

}  // namespace pcdet::cuda
