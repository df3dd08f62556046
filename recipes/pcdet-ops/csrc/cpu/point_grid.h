// Lists, for any place, the points that may be within a radius of it, in index order.
//
// The x-y plane is cut into square cells, two radii wide. A point is listed in each cell that it can reach,
// usually four, so a query reads one list and may stop early. Cell numbers wrap round, so there is no
// bounding box for an outlier to spoil.
#pragma once

#include <vector>

#include "core/points.h"

namespace pcdet {

class PointGrid {
 public:
  static constexpr int kNanosecondsPerPoint = 20;

  struct Candidates {
    const int *begin, *end;
  };

  PointGrid() = default;
  PointGrid(const float* points, int size, float radius, int64_t queries);

  Candidates near(Point query) const {
    size_t list = list_of(cell(query.x), cell(query.y));
    return {indices_.data() + starts_[list], indices_.data() + starts_[list + 1]};
  }

 private:
  // Never falls as the coordinate rises.
  int64_t cell(double coordinate) const {
    return int64_t(clamp(coordinate * scale_, -kLastCell, kLastCell) + kLastCell);
  }

  size_t list_of(int64_t column, int64_t row) const {
    return (row & (side_ - 1)) * side_ + (column & (side_ - 1));
  }

  template <class Visit>
  void visit_lists(Point point, Visit visit) const;

  int side_ = 1;  // a power of two
  double reach_ = 0, scale_ = 0;
  std::vector<size_t> starts_;
  std::vector<int> indices_;
};

}  // namespace pcdet
