#pragma once

#include "core/points.h"

namespace pcdet {

PCDET_HD uint32_t reverse_bits(uint32_t v) {
#ifdef __CUDA_ARCH__
  return __brev(v);
#else
  // Swaps neighbouring bits, then pairs, then halves of bytes, then bytes.
  v = (v >> 1 & 0x55555555) | (v & 0x55555555) << 1;
  v = (v >> 2 & 0x33333333) | (v & 0x33333333) << 2;
  return __builtin_bswap32((v >> 4 & 0x0f0f0f0f) | (v & 0x0f0f0f0f) << 4);
#endif
}

struct Cloud {
  const float* points;
  int* out;
  int64_t begin;
  int size, samples;
  int first_index;  // what the cloud's first point is called in `out`
  int tie_bits;
  float cap;  // greater squared distances count as this one

  // Among equally distant points the greatest priority wins. The order is that of OpenPCDet's reduction
  // tree: the index's low `tie_bits` reversed, then the rest.
  PCDET_HD uint32_t priority(uint32_t index) const {
    return ~(reverse_bits(index & low_bits()) | index >> tie_bits);
  }

  PCDET_HD int index_of(uint32_t priority) const {
    return ~priority << tie_bits | (reverse_bits(~priority) & low_bits());
  }

  // A point with a NaN or an infinity is never the farthest.
  PCDET_HD float start_distance(Point p) const { return p.finite() ? cap : 0; }

 private:
  PCDET_HD uint32_t low_bits() const { return (1u << tie_bits) - 1; }
};

// Farthest point sampling of batched clouds or, given counts, of stacked ones.
struct Sampling {
  const float* points;
  int* out;
  int clouds;
  int size, samples;  // of each batched cloud, or of the whole stack
  float cap;
  const int* sizes = nullptr;
  const int* sample_counts = nullptr;
  bool mark_empty = false;  // the samples of a frame with no points are -1

  PCDET_HD Cloud cloud(int64_t which) const {
    constexpr int kMaxTieBits = 10;  // OpenPCDet's tree has at most 1024 leaves
    if (!sizes) {
      int bits = 0;
      while (bits < kMaxTieBits && 2 << bits <= size) ++bits;
      return {points + 3 * which * size, out + which * samples, which * size, size, samples, 0, bits, cap};
    }
    for (int i = 0, begin = 0, written = 0;; ++i) {
      int n = clamp(sizes[i], 0, size - begin), m = clamp(sample_counts[i], 0, samples - written);
      int first_index = mark_empty && n == 0 ? -1 : begin;
      if (i == which)
        return {points + 3 * int64_t(begin), out + written, begin, n, m, first_index, kMaxTieBits, cap};
      begin += n;
      written += m;
    }
  }
};

}  // namespace pcdet
