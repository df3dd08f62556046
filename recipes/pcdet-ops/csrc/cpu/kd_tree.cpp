#include "cpu/kd_tree.h"

#include <algorithm>

namespace pcdet {
namespace {

struct Entry {
  Point point;
  int index;
};

void enclose(KdTree::Node& node, const std::vector<Entry>& entries) {
  Point low = {INFINITY, INFINITY, INFINITY}, high = {-INFINITY, -INFINITY, -INFINITY};
  for (int i = node.begin; i < node.end; ++i) {
    Point p = entries[i].point;
    low = {lesser(low.x, p.x), lesser(low.y, p.y), lesser(low.z, p.z)};
    high = {greater(high.x, p.x), greater(high.y, p.y), greater(high.z, p.z)};
  }
  node.low = low, node.high = high;
}

float Point::* longest_axis(const KdTree::Node& node) {
  Point extent = node.high - node.low;
  if (extent.x >= extent.y && extent.x >= extent.z) return &Point::x;
  return extent.y >= extent.z ? &Point::y : &Point::z;
}

}  // namespace

KdTree::KdTree(const float* points, int size, int leaf_size) {
  std::vector<Entry> entries;
  entries.reserve(size);
  for (int i = 0; i < size; ++i)
    if (Point p = Point::at(points, i); p.finite()) entries.push_back({p, i});

  size_t leaves = 1;
  while (leaves * leaf_size < entries.size()) leaves *= 2;
  nodes.resize(2 * leaves);
  nodes[kRoot].end = int(entries.size());
  for (size_t i = kRoot; i < nodes.size(); ++i) {
    Node& node = nodes[i];
    enclose(node, entries);
    if (is_leaf(i)) continue;
    int middle = node.begin + (node.end - node.begin) / 2;
    std::nth_element(entries.begin() + node.begin, entries.begin() + middle, entries.begin() + node.end,
                     [axis = longest_axis(node)](const Entry& a, const Entry& b) {
                       return a.point.*axis < b.point.*axis;
                     });
    nodes[2 * i].begin = node.begin, nodes[2 * i].end = middle;
    nodes[2 * i + 1].begin = middle, nodes[2 * i + 1].end = node.end;
  }

  for (const Entry& entry : entries) {
    x.push_back(entry.point.x), y.push_back(entry.point.y), z.push_back(entry.point.z);
    indices.push_back(entry.index);
  }
}

}  // namespace pcdet
