#include "ops/sampling.h"

#include <algorithm>
#include <cfloat>

#include "core/call.h"
#include "cpu/kd_tree.h"

namespace pcdet {
namespace {

// Each node of a k-d tree knows its farthest point. A pick lowers no distance in a node that is farther from
// it than that point's distance, and after the first picks this spares all but a few leaves.
class Sampler {
 public:
  explicit Sampler(const Cloud& cloud)
      : cloud_(cloud),
        tree_(cloud.points, cloud.size, kLeafSize),
        distances_(tree_.indices.size(), bits_of(cloud.cap)),
        farthest_(tree_.nodes.size(), ~Key(0)) {
    for (int index : tree_.indices) priorities_.push_back(cloud.priority(index));
  }

  // Returns the next pick, or 0 once no point is at any distance.
  int after(int pick) {
    Point point = Point::at(cloud_.points, pick);
    update(KdTree::kRoot, point);
    Key best = farthest_[KdTree::kRoot];
    return distance_bits(best) ? cloud_.index_of(uint32_t(best)) : 0;
  }

 private:
  static constexpr int kLeafSize = 64;

  // A distance's bits, then a priority. A node that was never visited has the greatest key.
  using Key = uint64_t;
  static uint32_t distance_bits(Key key) { return key >> 32; }

  // Distances are compared as integers, which keeps their order, puts NaN last and lets loops vectorise.
  static PCDET_HD uint32_t bits_of(float distance) {
    uint32_t bits;
    memcpy(&bits, &distance, sizeof bits);
    return bits & INT32_MAX;
  }

  PCDET_SIMD void update(int node, Point pick) {
    if (tree_.is_leaf(node)) return update_leaf(node, pick);
    for (int child = 2 * node; child <= 2 * node + 1; ++child)
      if (bits_of(tree_.nodes[child].least_distance(pick)) < distance_bits(farthest_[child]))
        update(child, pick);
    farthest_[node] = greater(farthest_[2 * node], farthest_[2 * node + 1]);
  }

  PCDET_HD void update_leaf(int leaf, Point pick) {
    const int begin = tree_.nodes[leaf].begin, end = tree_.nodes[leaf].end;
    uint32_t greatest = 0, priority = 0;
    for (int i = begin; i < end; ++i) {
      distances_[i] = lesser(distances_[i], bits_of((tree_.point(i) - pick).norm2()));
      greatest = greater(greatest, distances_[i]);
    }
    for (int i = begin; i < end; ++i)
      priority = greater(priority, priorities_[i] * (distances_[i] == greatest));
    farthest_[leaf] = Key(greatest) << 32 | priority;
  }

  const Cloud& cloud_;
  const KdTree tree_;
  std::vector<uint32_t> distances_, priorities_;  // in the tree's order
  std::vector<Key> farthest_;                     // of each node
};

void sample(const Cloud& cloud) {
  std::fill_n(cloud.out, cloud.samples, cloud.first_index);
  if (cloud.size == 0) return;
  Sampler sampler(cloud);
  for (int i = 1, pick = 0; i < cloud.samples && (pick = sampler.after(pick)) != 0; ++i) cloud.out[i] += pick;
}

}  // namespace

// Each pick depends on the one before, so a cloud has one thread.
static void compute(const Threads& threads, const Sampling& op) {
  double points_per_cloud = op.sizes ? double(op.size) / greater(op.clouds, 1) : op.size;
  threads.for_each(op.clouds, KdTree::kNanosecondsPerPoint * points_per_cloud,
                   [&](int64_t i) { sample(op.cloud(i)); });
}

static void sample_batched(Call& call, const Sampling& op) {
  if (op.clouds == 0 || op.samples == 0) return;
  call.require(op.size > 0, "cannot sample from a cloud with no points");
  call.run(op);
}

// OpenPCDet fills `temp`, its scratch space, with this. No caller reads `temp`, and it is not used here.
constexpr float kStockCap = 1e10f;

PCDET_FUNCTION(farthest_point_sample, "B, N, M, xyz, temp, idx") {
  Size b = call.size(), n = call.size(), m = call.size();
  const float* points = call.floats({b, n, 3});
  call.floats({b, n});
  sample_batched(call, {points, call.ints({b, m}), b, n, m, kStockCap});
}

PCDET_FUNCTION(stack_farthest_point_sample, "xyz, temp, counts, idx, samples") {
  Size b, n, m;
  const float* points = call.floats({n, 3});
  call.floats({n});
  const int* sizes = call.ints({b});
  call.run(Sampling{points, call.ints({m}), b, n, m, kStockCap, sizes, call.ints({b})});
}

PCDET_FUNCTION(exact_farthest_point_sample, "xyz, out") {
  Size b, n, m;
  sample_batched(call, {call.floats({b, n, 3}), call.ints({b, m}), b, n, m, FLT_MAX});
}

PCDET_FUNCTION(exact_stack_farthest_point_sample, "xyz, counts, samples, out") {
  Size b, n, m;
  const float* points = call.floats({n, 3});
  const int* sizes = call.ints({b});
  const int* samples = call.ints({b});
  call.run(Sampling{points, call.ints({m}), b, n, m, FLT_MAX, sizes, samples, /*mark_empty=*/true});
}

}  // namespace pcdet
