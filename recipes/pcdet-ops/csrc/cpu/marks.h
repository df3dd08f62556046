// A loop that only marks the items that pass a test can be vectorised; this then finds the few that did.
#pragma once

#include "core/base.h"

namespace pcdet {

// The first position from `from` on that holds a 1, or `count`.
inline int next_marked(const uint8_t* marks, int from, int count) {
  const void* next = memchr(marks + from, 1, count - from);
  return next ? int(static_cast<const uint8_t*>(next) - marks) : count;
}

}  // namespace pcdet
