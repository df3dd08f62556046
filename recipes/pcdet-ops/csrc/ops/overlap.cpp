#include "ops/overlap.h"

#include "core/call.h"

namespace pcdet {

template <class Boxes>
PCDET_SIMD static void measure_rows(const OverlapMatrix<Boxes>& op, int64_t begin, int64_t end) {
  constexpr int kTile = 256;
  float x[kTile], y[kTile], radius[kTile];
  for (int64_t first = 0; first < op.b_count; first += kTile) {
    int count = lesser<int64_t>(kTile, op.b_count - first);
    for (int j = 0; j < count; ++j) {
      Disc disc = op.b.disc(first + j);
      x[j] = disc.x, y[j] = disc.y, radius[j] = disc.radius;
    }
    for (int64_t i = begin; i < end; ++i) {
      Disc disc = op.a.disc(i);
      float* out = op.out + i * op.b_count + first;
      // This loop vectorises. It marks the few pairs that the next one must measure.
      int near = 0;
      for (int j = 0; j < count; ++j) {
        bool meets = disc.meets({x[j], y[j], radius[j]});
        out[j] = meets ? 1.f : 0.f;
        near += meets;
      }
      for (int j = 0; near && j < count; ++j) {
        if (out[j] == 0) continue;
        out[j] = op.measure(i, first + j);
        --near;
      }
    }
  }
}

template <class Boxes>
static void compute(const Threads& threads, const OverlapMatrix<Boxes>& op) {
  threads.for_ranges(op.a_count, op.b_count,
                     [&](int64_t begin, int64_t end) { measure_rows(op, begin, end); });
}

static void stock_matrix(Call& call, Quantity quantity) {
  Size n, m;
  StockBoxes a{call.floats({n, 7})}, b{call.floats({m, 7})};
  call.run(OverlapMatrix<StockBoxes>{a, b, call.floats({n, m}), n, m, quantity});
}

static void stock_pairs(Call& call, Quantity quantity) {
  Size n;
  StockBoxes a{call.floats({n, 7})}, b{call.floats({n, 7})};
  call.run(OverlapPairs<StockBoxes>{a, b, call.floats({n, 1}), n, quantity});
}

PCDET_FUNCTION(boxes_overlap_bev, "a, b, out") { stock_matrix(call, Quantity::kSharedArea); }

PCDET_FUNCTION(boxes_iou_bev, "a, b, out") { stock_matrix(call, Quantity::kIouBev); }

PCDET_FUNCTION(boxes_iou_bev_cpu, "a, b, out") {
  call.cpu_only();
  stock_matrix(call, Quantity::kIouBev);
}

PCDET_FUNCTION(paired_overlap_bev, "a, b, out") { stock_pairs(call, Quantity::kSharedArea); }

PCDET_FUNCTION(paired_iou_bev_cpu, "a, b, out") {
  call.cpu_only();
  stock_pairs(call, Quantity::kIouBev);
}

PCDET_FUNCTION(exact_overlap_matrix, "a, b, out, quantity") {
  Size n, m;
  ExactBoxes a{call.reals({n, 7})}, b{call.reals({m, 7})};
  call.run(OverlapMatrix<ExactBoxes>{a, b, call.floats({n, m}), n, m, Quantity(call.integer())});
}

PCDET_FUNCTION(exact_overlap_pairs, "a, b, out, quantity") {
  Size n;
  ExactBoxes a{call.reals({n, 7})}, b{call.reals({n, 7})};
  call.run(OverlapPairs<ExactBoxes>{a, b, call.floats({n}), n, Quantity(call.integer())});
}

}  // namespace pcdet
