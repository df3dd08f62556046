#include "ops/nms.h"

#include "core/call.h"
#include "cpu/marks.h"

namespace pcdet {

namespace {

// The boxes kept so far, with an array for each side of their bounds so that the first test vectorises.
template <class Boxes>
struct KeptBoxes {
  std::vector<typename Boxes::Shape> shapes;
  std::vector<float> left, bottom, right, top;

  int size() const { return int(shapes.size()); }

  void add(const typename Boxes::Shape& shape, Bounds reach) {
    shapes.push_back(shape);
    left.push_back(reach.left), bottom.push_back(reach.bottom);
    right.push_back(reach.right), top.push_back(reach.top);
  }
};

// Whether a kept box, from number `begin` on, suppresses `box`.
template <class Boxes>
PCDET_SIMD bool is_suppressed(const Nms<Boxes>& op, const KeptBoxes<Boxes>& kept, int begin,
                              const typename Boxes::Shape& box) {
  constexpr int kTile = 256;
  const Bounds reach = op.reach(box);
  for (int first = begin; first < kept.size(); first += kTile) {
    int count = lesser(kTile, kept.size() - first);
    const float *left = &kept.left[first], *bottom = &kept.bottom[first];
    const float *right = &kept.right[first], *top = &kept.top[first];
    uint8_t meets[kTile];
    for (int j = 0; j < count; ++j) meets[j] = reach.meets({left[j], bottom[j], right[j], top[j]});
    for (int j = next_marked(meets, 0, count); j < count; j = next_marked(meets, j + 1, count)) {
      const auto& other = kept.shapes[first + j];
      if (op.may_suppress(other, box) && op.suppresses(other, box)) return true;
    }
  }
  return false;
}

}  // namespace

// The threads test a batch against the boxes kept before it. One thread then settles the batch, in order.
template <class Boxes>
static void compute(const Threads& threads, const Nms<Boxes>& op) {
  constexpr int kBatch = 512;
  KeptBoxes<Boxes> kept;
  typename Boxes::Shape batch[kBatch];
  for (int first = 0; first < op.count; first += kBatch) {
    int count = lesser(kBatch, op.count - first), kept_before = kept.size();
    uint8_t* verdicts = op.verdicts + first;
    threads.for_each(count, kept_before, [&](int64_t i) {
      batch[i] = op.boxes.shape(first + i);
      verdicts[i] = is_suppressed(op, kept, 0, batch[i]) ? kSuppressed : kUndecided;
    });
    for (int i = 0; i < count; ++i) {
      if (verdicts[i] == kUndecided)
        verdicts[i] = is_suppressed(op, kept, kept_before, batch[i]) ? kSuppressed : kKept;
      if (verdicts[i] == kKept) kept.add(batch[i], op.reach(batch[i]));
    }
  }
}

template <class Index>
static int list_kept(const std::vector<uint8_t>& verdicts, void* keep) {
  int kept = 0;
  for (size_t i = 0; i < verdicts.size(); ++i) {
    static_cast<Index*>(keep)[kept] = Index(i);
    kept += verdicts[i] == kKept;
  }
  return kept;
}

static void nms_to_host(Call& call, bool rotated) {
  Size n;
  const float* boxes = call.floats({n, 7});
  Call::HostIndices keep = call.host_indices({n});
  float threshold = call.real();
  if (n == 0) return call.returns(0);
  Nms<StockBoxes> op{{boxes, rotated}, call.scratch<uint8_t>(n), n, threshold};
  call.run(op);
  std::vector<uint8_t> verdicts(n);
  call.download(verdicts.data(), op.verdicts, n);
  call.returns(keep.wide ? list_kept<int64_t>(verdicts, keep.data) : list_kept<int>(verdicts, keep.data));
}

PCDET_FUNCTION(nms, "boxes, keep, threshold") { nms_to_host(call, true); }

PCDET_FUNCTION(nms_upright, "boxes, keep, threshold") { nms_to_host(call, false); }

// These leave a Verdict for each box on the device, and so do not wait for it.
PCDET_FUNCTION(stock_nms_verdicts, "boxes, rotated, verdicts, threshold") {
  Size n;
  call.run(Nms<StockBoxes>{{call.floats({n, 7}), call.integer() != 0}, call.bytes({n}), n, call.real()});
}

PCDET_FUNCTION(exact_nms_verdicts, "boxes, rotated, verdicts, threshold") {
  Size n;
  call.run(Nms<ExactBoxes>{{call.reals({n, 7}), call.integer() != 0}, call.bytes({n}), n, call.real()});
}

}  // namespace pcdet
