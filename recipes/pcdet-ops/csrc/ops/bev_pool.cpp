#include "ops/bev_pool.h"

#include "core/call.h"
#include "ops/checks.h"

namespace pcdet {

static Intervals read_intervals(Call& call, Size& rows) {
  Size count;
  Intervals intervals{call.ints({rows, 4}), call.ints({count}), call.ints({count}), rows,       count,
                      call.size(),          call.size(),        call.size(),        call.size()};
  call.require(double(intervals.frames) * intervals.depth * intervals.height * intervals.width <= kMaxSize,
               "the grid has too many cells");
  return intervals;
}

static void compute(const Threads&, const CheckIntervals& op) { run_check(op); }

PCDET_FUNCTION(check_intervals, "coords, lengths, starts, B, D, H, W") {
  Size n;
  call.run(CheckIntervals{read_intervals(call, n)});
}

PCDET_FUNCTION(bev_pool, "x, coords, lengths, starts, B, D, H, W") {
  Size n, c;
  const float* features = call.features({n, c});
  Intervals intervals = read_intervals(call, n);
  float* grid =
      call.returns_tensor({intervals.frames, intervals.depth, intervals.height, intervals.width, c}, true);
  if (packable(c, features, grid)) return call.run(BevPool<4>{intervals, features, grid, c});
  call.run(BevPool<1>{intervals, features, grid, c});
}

PCDET_FUNCTION(bev_pool_grad, "grad_out, coords, lengths, starts, B, D, H, W") {
  Size b, d, h, w, c, n;
  const float* grid = call.features({b, d, h, w, c});
  Intervals intervals = read_intervals(call, n);
  call.require(intervals.frames == b && intervals.depth == d && intervals.height == h && intervals.width == w,
               "`grad_out` must have shape [B, D, H, W, C]");
  int* cells = call.scratch<int>(n);
  call.fill(cells, 0xff, sizeof(int) * n);  // all -1
  call.run(LabelRows{intervals, cells});
  float* grad_in = call.returns_tensor({n, c}, false);
  if (packable(c, grid, grad_in)) return call.run(BevPoolGrad<4>{cells, grid, grad_in, n, c});
  call.run(BevPoolGrad<1>{cells, grid, grad_in, n, c});
}

}  // namespace pcdet
