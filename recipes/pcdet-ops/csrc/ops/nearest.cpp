#include "ops/nearest.h"

#include "core/call.h"
#include "cpu/indexed_frames.h"
#include "cpu/kd_tree.h"

namespace pcdet {

constexpr int kLeafSize = 16, kNanosecondsPerQuery = 200;

PCDET_SIMD static void search(const KdTree& tree, int node, Point query, Nearest& nearest) {
  if (tree.is_leaf(node)) {
    for (int i = tree.nodes[node].begin; i < tree.nodes[node].end; ++i)
      nearest.offer((tree.point(i) - query).norm2(), tree.indices[i]);
    return;
  }
  float left = tree.nodes[2 * node].least_distance(query),
        right = tree.nodes[2 * node + 1].least_distance(query);
  int nearer = 2 * node + (right < left), farther = nearer ^ 1;
  // A point at an equal distance still wins if its index is lower.
  if (lesser(left, right) <= nearest.distance[2]) search(tree, nearer, query, nearest);
  if (greater(left, right) <= nearest.distance[2]) search(tree, farther, query, nearest);
}

static void compute(const Threads& threads, const ThreeNearest& op) {
  const IndexedFrames<KdTree> trees(threads, op.frames, [&](Frame frame, int64_t) {
    return KdTree(op.points + 3 * frame.begin, frame.size, kLeafSize);
  });
  threads.for_each(op.frames.queries, kNanosecondsPerQuery, [&](int64_t query) {
    const auto& entry = trees.of(query);
    Point centre = Point::at(op.queries, query);
    Nearest nearest;
    if (centre.finite()) search(entry.index, KdTree::kRoot, centre, nearest);
    op.write(query, entry.frame, nearest);
  });
}

PCDET_SIMD static void search_list(const ThreeNearestListed& op, int64_t query) {
  ThreeNearestListed::List list = op.list(query);
  for (int64_t i = query * op.centre_count; i < (query + 1) * op.centre_count; ++i) {
    Point centre = Point::at(op.centres, i);
    Nearest nearest;
    for (int j = 0; j < list.length; ++j)
      nearest.offer_in_order((op.point(list.points[j]) - centre).norm2(), list.points[j]);
    op.write(i, nearest);
  }
}

static void compute(const Threads& threads, const ThreeNearestListed& op) {
  threads.for_each(op.query_count, double(kNanosecondsPerQuery) * op.centre_count,
                   [&](int64_t query) { search_list(op, query); });
}

static void search_batched(Call& call, bool mark_empty) {
  Size b = call.size(), n = call.size(), m = call.size();
  call.run(ThreeNearest{call.floats({b, n, 3}), call.floats({b, m, 3}), call.floats({b, n, 3}),
                        call.ints({b, n, 3}), Frames::batched(b, m, n), false, mark_empty});
  call.returns_none();
}

static void search_stacked(Call& call, bool mark_empty) {
  Size b, m, n;
  const float* queries = call.floats({m, 3});
  const int* query_counts = call.ints({b});
  const float* points = call.floats({n, 3});
  Frames frames = Frames::stacked(b, n, call.ints({b}), m, query_counts);
  call.run(ThreeNearest{queries, points, call.floats({m, 3}), call.ints({m, 3}), frames, true, mark_empty});
  call.returns_none();
}

PCDET_FUNCTION(three_nn, "B, N, M, unknown, known, dist2, idx") { search_batched(call, false); }

PCDET_FUNCTION(exact_three_nn, "B, M, N, queries, xyz, squares, indices") { search_batched(call, true); }

PCDET_FUNCTION(stack_three_nn, "unknown, new_counts, known, counts, dist2, idx") {
  search_stacked(call, false);
}

PCDET_FUNCTION(exact_stack_three_nn, "queries, query_counts, xyz, counts, squares, indices") {
  search_stacked(call, true);
}

PCDET_FUNCTION(listed_three_nn, "xyz, new_xyz, centers, idx, dist2, neighbors, start_len, M, G") {
  Size n, m, g, length;
  const float* points = call.floats({n, 3});
  call.floats({m, 3});
  ThreeNearestListed op{points,
                        call.floats({m, g, 3}),
                        call.ints({m, g, 3}),
                        call.floats({m, g, 3}),
                        call.ints({length}),
                        call.ints({m, 2}),
                        n,
                        length,
                        m,
                        g};
  call.require(call.size() == m && call.size() == g, "`centers` must have shape [M, G, 3]");
  call.run(op);
  call.returns(0);
}

}  // namespace pcdet
