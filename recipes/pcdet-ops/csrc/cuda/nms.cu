// NMS without a matrix or a sweep. One warp handles one box, finds the better boxes that would suppress it,
// and waits for their verdicts. Boxes are handed out in order, so whatever is waited for is already running.
#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/nms.h"

namespace pcdet::cuda {
namespace {

constexpr int kWarps = 4, kInFlight = 8;
constexpr int kStepsBetweenFlushes = 8;

template <class Boxes>
struct Prepared {
  Bounds* reaches;  // padded to whole steps of the scan
  typename Boxes::Shape* shapes;
  int* next_box;
};

template <class Boxes>
__global__ void prepare_boxes(const Nms<Boxes> op, const Prepared<Boxes> prepared) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i == 0) *prepared.next_box = 0;
  if (i >= op.count) {
    prepared.reaches[i] = {NAN, NAN, NAN, NAN};
    return;
  }
  auto box = op.boxes.shape(i);
  prepared.shapes[i] = box;
  prepared.reaches[i] = op.reach(box);
  op.verdicts[i] = kUndecided;
}

// Each lane names a box, or -1.
PCDET_DEVICE bool any_is_kept(const volatile uint8_t* verdicts, int box) {
  for (;;) {
    uint8_t verdict = box < 0 ? uint8_t(kSuppressed) : verdicts[box];
    if (ballot(verdict == kKept)) return true;
    if (!ballot(verdict == kUndecided)) return false;
  }
}

// The better boxes pass through two queues, so that each test is made by a full warp: `near` holds those
// whose bounds meet the box's, and `likely` those of them that may suppress it.
template <class Boxes>
__global__ void __launch_bounds__(32 * kWarps, 8)
    judge_boxes(const Nms<Boxes> op, const Prepared<Boxes> prepared) {
  __shared__ int first_box, near_items[kWarps][64 * kInFlight], likely_items[kWarps][64];
  if (threadIdx.x == 0) first_box = atomicAdd(prepared.next_box, kWarps);
  __syncthreads();
  int i = first_box + warp();
  if (i >= op.count) return;
  volatile uint8_t* verdicts = op.verdicts;
  const auto box = prepared.shapes[i];
  const Bounds reach = prepared.reaches[i];

  WarpQueue near(near_items[warp()]);
  WarpQueue likely(likely_items[warp()]);
  bool suppressed = false;
  for (int scanned = 0, step = 1; !suppressed && (scanned < i || near.size || likely.size); ++step) {
    for (; scanned < i && near.size < 32; scanned += 32 * kInFlight) {
      const Bounds* others = prepared.reaches + scanned + lane();
      unsigned meets = 0;
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        auto sides = Pack<float, 4>::from(&others[32 * k].left);
        if (reach.meets({sides.at[0], sides.at[1], sides.at[2], sides.at[3]})) meets |= 1u << k;
      }
      for (; ballot(meets); meets &= meets - 1) {
        int j = scanned + 32 * first_lane(meets) + lane();
        near.push(meets && j < i, j);
      }
    }
    int j = near.pop();
    likely.push(j >= 0 && ((verdicts[j] != kSuppressed) & op.may_suppress(prepared.shapes[j], box)), j);
    // In a crowd most boxes are soon suppressed, and a full warp of likely ones might never gather.
    bool due = step % kStepsBetweenFlushes == 0 || (scanned >= i && near.size == 0);
    if (likely.size >= (due ? 1 : 32)) {
      j = likely.pop();
      suppressed = any_is_kept(verdicts, j >= 0 && op.suppresses(prepared.shapes[j], box) ? j : -1);
    }
  }
  if (lane() == 0) verdicts[i] = suppressed ? kSuppressed : kKept;
}

template <class Boxes>
void launch_nms(Device& device, const Nms<Boxes>& op) {
  using Shape = typename Boxes::Shape;
  int64_t steps = ceil_div(op.count, 32 * kInFlight), n = steps * 32 * kInFlight;
  // One allocation, since each is a call into Python.
  char* scratch = device.scratch<char>(n * (sizeof(Bounds) + sizeof(Shape)) + sizeof(int));
  auto* reaches = reinterpret_cast<Bounds*>(scratch);
  auto* shapes = reinterpret_cast<Shape*>(reaches + n);
  Prepared<Boxes> prepared{reaches, shapes, reinterpret_cast<int*>(shapes + n)};
  launch(device, prepare_boxes<Boxes>, {steps, 32 * kInFlight}, op, prepared);
  launch(device, judge_boxes<Boxes>, {ceil_div(op.count, kWarps), 32 * kWarps}, op, prepared);
}

}  // namespace

template <>
void run(Device& device, const Nms<ExactBoxes>& op) {
  launch_nms(device, op);
}

template <>
void run(Device& device, const Nms<StockBoxes>& op) {
  launch_nms(device, op);
}

}  // namespace pcdet::cuda
