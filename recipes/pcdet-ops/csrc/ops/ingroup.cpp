#include "ops/ingroup.h"

#include "core/call.h"

namespace pcdet {

PCDET_FUNCTION(ingroup_indices, "group_inds, out_inds") {
  Size n;
  const int64_t* groups = call.longs({n});
  int64_t* out = call.longs({n});
  // The table is at most two thirds full.
  int bits = 1;
  while ((int64_t(1) << bits) < int64_t(n) * 3 / 2) ++bits;
  auto* table = call.scratch<NumberInGroups::Slot>(int64_t(1) << bits);
  call.fill(table, 0, sizeof *table << bits);
  call.run(NumberInGroups{groups, out, table, n, bits});
  call.returns_none();
}

}  // namespace pcdet
