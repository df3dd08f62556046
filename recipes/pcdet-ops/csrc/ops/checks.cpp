#include "ops/checks.h"

#include "core/call.h"

namespace pcdet {

static void compute(const Threads&, const CheckIndices& op) { run_check(op); }
static void compute(const Threads&, const CheckFrameIndices& op) { run_check(op); }
static void compute(const Threads&, const CheckCounts& op) { run_check(op); }

PCDET_FUNCTION(check_indices, "indices, lowest, size") {
  Size a, b, c;
  const int* indices = call.ints({a, b, c});
  call.run(CheckIndices{indices, int64_t(a) * b, c, call.integer(), call.size()});
}

PCDET_FUNCTION(check_frame_indices, "indices, index_counts, counts, N") {
  Size b, m, k;
  const int* indices = call.ints({m, k});
  const int* index_counts = call.ints({b});
  const int* counts = call.ints({b});
  call.run(CheckFrameIndices{indices, Frames::stacked(b, call.size(), counts, m, index_counts), k});
}

PCDET_FUNCTION(check_counts, "counts, total") {
  Size b;
  call.run(CheckCounts{call.ints({b}), b, call.size()});
}

}  // namespace pcdet
