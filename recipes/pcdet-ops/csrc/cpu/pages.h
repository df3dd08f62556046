#pragma once

#include <sys/mman.h>

#include "core/base.h"

namespace pcdet {

// For an output that is about to be written in full. A new tensor has no pages yet, and faulting them in 4
// KiB at a time takes longer than copying features into them. numpy asks the same for its large arrays.
inline void prefer_huge_pages(float* output, int64_t count) {
  constexpr uintptr_t kHugePage = 2 << 20;
  uintptr_t begin = ceil_div(uintptr_t(output), kHugePage) * kHugePage;
  uintptr_t end = uintptr_t(output + count) / kHugePage * kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);  // only a hint
}

}  // namespace pcdet
