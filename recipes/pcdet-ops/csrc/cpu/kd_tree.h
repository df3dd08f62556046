// A k-d tree of a cloud's finite points, for sampling and nearest neighbours.
#pragma once

#include <vector>

#include "core/points.h"

namespace pcdet {

class KdTree {
 public:
  static constexpr int kRoot = 1;  // the children of node i are 2i and 2i + 1
  static constexpr int kNanosecondsPerPoint = 100;

  struct Node {
    Point low, high;
    int begin, end;  // its points

    // Rounding keeps order, so this is never above the computed squared distance to any of the points.
    PCDET_HD float least_distance(Point p) const {
      Point nearest = {clamp(p.x, low.x, high.x), clamp(p.y, low.y, high.y), clamp(p.z, low.z, high.z)};
      return (nearest - p).norm2();
    }
  };

  KdTree() = default;
  KdTree(const float* points, int size, int leaf_size);

  bool is_leaf(size_t node) const { return 2 * node >= nodes.size(); }
  PCDET_HD Point point(int position) const { return {x[position], y[position], z[position]}; }

  std::vector<Node> nodes;
  // In the order of the leaves, with an array for each axis so that loops vectorise.
  std::vector<float> x, y, z;
  std::vector<int> indices;
};

}  // namespace pcdet
