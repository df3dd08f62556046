#include "ops/gather.h"

#include "core/call.h"

namespace pcdet {

// A row is one channel of one frame.
template <int Taps>
PCDET_SIMD static void gather_row(const Gather<Taps> op, int64_t row) {
  const Lookup<Taps>& lookup = op.lookup;
  const float* table = op.table + row * lookup.table_size;
  float* dense = op.dense + row * lookup.outputs;
  int64_t tap = row / lookup.channels * lookup.outputs * Taps;
  for (int64_t j = 0; j < lookup.outputs; ++j, tap += Taps)
    dense[j] = lookup.blend(table, lookup.indices + tap, Taps == 1 ? nullptr : lookup.weights + tap);
}

template <int Taps>
static void scatter_row(const Scatter<Taps> op, int64_t row) {
  const Lookup<Taps>& lookup = op.lookup;
  float* table = op.table + row * lookup.table_size;
  const float* dense = op.dense + row * lookup.outputs;
  int64_t tap = row / lookup.channels * lookup.outputs * Taps;
  for (int64_t j = 0; j < lookup.outputs; ++j)
    for (int t = 0; t < Taps; ++t, ++tap)
      if (in_range(lookup.indices[tap], lookup.table_size))
        table[lookup.indices[tap]] += dense[j] * (Taps == 1 ? 1 : lookup.weights[tap]);
}

template <int Taps>
static void compute(const Threads& threads, const Gather<Taps>& op) {
  threads.for_each(op.lookup.rows(), op.lookup.outputs * Taps, [&](int64_t row) { gather_row(op, row); });
}

template <int Taps>
static void compute(const Threads& threads, const Scatter<Taps>& op) {
  threads.for_each(op.lookup.rows(), op.lookup.outputs * Taps, [&](int64_t row) { scatter_row(op, row); });
}

PCDET_FUNCTION(gather, "B, C, N, M, features, idx, out") {
  Size b = call.size(), c = call.size(), n = call.size(), m = call.size();
  const float* table = call.features({b, c, n});
  call.run(Gather<1>{{call.ints({b, m}), nullptr, b, c, n, m}, table, call.features_out({b, c, m})});
}

PCDET_FUNCTION(gather_grad, "B, C, N, M, grad_out, idx, grad_in") {
  Size b = call.size(), c = call.size(), n = call.size(), m = call.size();
  const float* dense = call.features({b, c, m});
  call.run(Scatter<1>{{call.ints({b, m}), nullptr, b, c, n, m}, dense, call.features_out({b, c, n})});
}

PCDET_FUNCTION(group, "B, C, N, M, K, features, idx, out") {
  Size b = call.size(), c = call.size(), n = call.size(), m = call.size(), k = call.size();
  const float* table = call.features({b, c, n});
  call.run(Gather<1>{
      {call.ints({b, m, k}), nullptr, b, c, n, int64_t(m) * k}, table, call.features_out({b, c, m, k})});
}

PCDET_FUNCTION(group_grad, "B, C, N, M, K, grad_out, idx, grad_in") {
  Size b = call.size(), c = call.size(), n = call.size(), m = call.size(), k = call.size();
  const float* dense = call.features({b, c, m, k});
  call.run(Scatter<1>{
      {call.ints({b, m, k}), nullptr, b, c, n, int64_t(m) * k}, dense, call.features_out({b, c, n})});
}

PCDET_FUNCTION(interpolate, "B, C, M, N, features, idx, weight, out") {
  Size b = call.size(), c = call.size(), m = call.size(), n = call.size();
  const float* table = call.features({b, c, m});
  call.run(Gather<3>{
      {call.ints({b, n, 3}), call.features({b, n, 3}), b, c, m, n}, table, call.features_out({b, c, n})});
  call.returns_none();
}

PCDET_FUNCTION(interpolate_grad, "B, C, N, M, grad_out, idx, weight, grad_in") {
  Size b = call.size(), c = call.size(), n = call.size(), m = call.size();
  const float* dense = call.features({b, c, n});
  call.run(Scatter<3>{
      {call.ints({b, n, 3}), call.features({b, n, 3}), b, c, m, n}, dense, call.features_out({b, c, m})});
  call.returns_none();
}

PCDET_FUNCTION(stack_group, "B, M, C, K, features, counts, idx, new_counts, out") {
  Size b = call.size(), m = call.size(), c = call.size(), k = call.size(), n;
  const float* features = call.features({n, c});
  const int* counts = call.ints({b});
  const int* indices = call.ints({m, k});
  Frames frames = Frames::stacked(b, n, counts, m, call.ints({b}));
  float* out = call.features_out({m, c, k});
  call.require(int64_t(c) * k <= kMaxSize, "C * K is too large");
  if (packable(k, indices, out) && packable(c, features))
    return call.run(StackGroup<4>{frames, features, indices, out, c, k});
  call.run(StackGroup<1>{frames, features, indices, out, c, k});
}

PCDET_FUNCTION(stack_group_grad, "B, M, C, N, K, grad_out, idx, new_counts, counts, grad_in") {
  Size b = call.size(), m = call.size(), c = call.size(), n = call.size(), k = call.size();
  const float* grad_out = call.features({m, c, k});
  const int* indices = call.ints({m, k});
  const int* query_counts = call.ints({b});
  Frames frames = Frames::stacked(b, n, call.ints({b}), m, query_counts);
  float* grad_in = call.features_out({n, c});
  if (packable(k, indices, grad_out))
    return call.run(StackGroupGrad<4>{frames, grad_out, indices, grad_in, c, k});
  call.run(StackGroupGrad<1>{frames, grad_out, indices, grad_in, c, k});
}

PCDET_FUNCTION(stack_interpolate, "features, idx, weight, out") {
  Size n, c, m;
  const float* features = call.features({n, c});
  const int* indices = call.ints({m, 3});
  const float* weights = call.features({m, 3});
  float* out = call.features_out({m, c});
  call.returns_none();
  if (packable(c, features, out))
    return call.run(StackInterpolate<4>{features, indices, weights, out, n, m, c});
  call.run(StackInterpolate<1>{features, indices, weights, out, n, m, c});
}

PCDET_FUNCTION(stack_interpolate_grad, "grad_out, idx, weight, grad_in") {
  Size n, c, m;
  call.run(StackInterpolateGrad{call.features({m, c}), call.ints({m, 3}), call.features({m, 3}),
                                call.features_out({n, c}), n, m, c});
  call.returns_none();
}

}  // namespace pcdet
