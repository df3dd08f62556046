// An operator that is `rows()` x `columns()` calls of `op(row, column)` needs no more code for the CPU.
// The others overload `compute`.
#pragma once

#include "cpu/threads.h"

namespace pcdet {

template <class Op>
PCDET_SIMD static void compute_rows(const Op op, int64_t begin, int64_t end) {
  int columns = op.columns();
  for (int64_t row = begin; row < end; ++row)
    for (int column = 0; column < columns; ++column) op(row, column);
}

// `Op::kNanoseconds` is the rough cost of one call, or kOneThread.
template <class Op>
void compute(const Threads& threads, const Op& op) {
  threads.for_ranges(op.rows(), double(Op::kNanoseconds) * op.columns(),
                     [&](int64_t begin, int64_t end) { compute_rows(op, begin, end); });
}

}  // namespace pcdet
