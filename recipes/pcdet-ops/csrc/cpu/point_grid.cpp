#include "cpu/point_grid.h"

#include <numeric>

namespace pcdet {

template <class Visit>
void PointGrid::visit_lists(Point point, Visit visit) const {
  int64_t left = cell(point.x - reach_), right = lesser(cell(point.x + reach_), left + side_ - 1);
  int64_t bottom = cell(point.y - reach_), top = lesser(cell(point.y + reach_), bottom + side_ - 1);
  for (int64_t row = bottom; row <= top; ++row)
    for (int64_t column = left; column <= right; ++column) visit(list_of(column, row));
}

PointGrid::PointGrid(const float* points, int size, float radius, int64_t queries) {
  // Listing a point in four cells costs about as much as testing it this many times.
  constexpr int kLeastQueries = 16;
  // Otherwise one cell lists every point.
  if (queries >= kLeastQueries && is_bounded(radius)) {
    while (int64_t(side_) * side_ < size) side_ *= 2;
    reach_ = safe_reach(radius);
    scale_ = 1 / (2 * reach_);
  }

  // A counting sort. Filling each list from its end leaves `starts_` at its start.
  starts_.resize(size_t(side_) * side_ + 1);
  for (int i = 0; i < size; ++i) visit_lists(Point::at(points, i), [&](size_t list) { ++starts_[list]; });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  indices_.resize(starts_.back());
  for (int i = size - 1; i >= 0; --i)
    visit_lists(Point::at(points, i), [&](size_t list) { indices_[--starts_[list]] = i; });
}

}  // namespace pcdet
