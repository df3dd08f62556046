#pragma once

#include "core/base.h"

namespace pcdet {

// Numbers the members of each group. A hash table needs no largest id, and so no wait for the GPU.
struct NumberInGroups {
  struct Slot {
    unsigned long long key;  // the id plus one; 0 is free
    unsigned members;
  };

  const int64_t* groups;
  int64_t* out;
  Slot* table;
  int count, table_bits;

  static constexpr int kNanoseconds = kOneThread;
  int64_t rows() const { return count; }
  int columns() const { return 1; }

  PCDET_HD void operator()(int64_t i, int) const {
    if (groups[i] < 0) return;
    unsigned long long key = groups[i] + 1ull, mask = (1ull << table_bits) - 1;
    // Fibonacci hashing: the top bits of the product with 2^64 divided by the golden ratio.
    constexpr unsigned long long kGoldenRatio = 0x9e3779b97f4a7c15;
    unsigned long long slot = key * kGoldenRatio >> (64 - table_bits);
    while (!claim(table[slot].key, key)) slot = (slot + 1) & mask;
    out[i] = accumulate(&table[slot].members, 1u);
  }

 private:
  static PCDET_HD bool claim(unsigned long long& held, unsigned long long key) {
#ifdef __CUDA_ARCH__
    unsigned long long old = atomicCAS(&held, 0ull, key);
    return old == 0 || old == key;
#else
    if (held == 0) held = key;
    return held == key;
#endif
  }
};

}  // namespace pcdet
