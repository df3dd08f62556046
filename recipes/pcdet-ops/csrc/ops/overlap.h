// `Boxes` is ExactBoxes or StockBoxes.
#pragma once

#include "core/exact_boxes.h"
#include "core/stock_boxes.h"

namespace pcdet {

// Every box of `a` against every box of `b`.
template <class Boxes>
struct OverlapMatrix {
  Boxes a, b;
  float* out;
  int a_count, b_count;
  Quantity quantity;

  PCDET_HD float measure(int64_t i, int64_t j) const { return a.measure(quantity, i, b, j); }
};

// a[i] against b[i].
template <class Boxes>
struct OverlapPairs {
  Boxes a, b;
  float* out;
  int count;
  Quantity quantity;

  static constexpr int kNanoseconds = 100;
  int64_t rows() const { return count; }
  int columns() const { return 1; }

  PCDET_HD void operator()(int64_t i, int) const {
    out[i] = a.disc(i).meets(b.disc(i)) ? a.measure(quantity, i, b, i) : 0;
  }
};

}  // namespace pcdet
