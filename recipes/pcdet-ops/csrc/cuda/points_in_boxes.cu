#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/points_in_boxes.h"

namespace pcdet::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads) first_box(const FirstBox op, int blocks_per_frame) {
  __shared__ Box boxes[kThreads];
  __shared__ Bounds bounds[kThreads];
  int64_t frame = blockIdx.x / blocks_per_frame;
  int i = blockIdx.x % blocks_per_frame * kThreads + threadIdx.x, found = -1;
  Point p = Point::at(op.points, frame * op.point_count + lesser(i, op.point_count - 1));
  for (int first = 0; first < op.box_count; first += kThreads) {
    int count = lesser(kThreads, op.box_count - first);
    __syncthreads();
    bounds[threadIdx.x] = {NAN, NAN, NAN, NAN};
    if (threadIdx.x < count) {
      Box box = boxes[threadIdx.x] = Box::of(op.boxes + 7 * (frame * op.box_count + first + threadIdx.x));
      bounds[threadIdx.x] = box.footprint.bounds(kPointMargin);
    }
    __syncthreads();
    for (int group = 0; group < count && found < 0; group += 32) {
      unsigned near = 0;
#pragma unroll
      for (int j = 0; j < 32; ++j)
        if (bounds[group + j].meets({p.x, p.y, p.x, p.y})) near |= 1u << j;
      for (; near && found < 0; near &= near - 1)
        if (boxes[group + first_lane(near)].holds(p)) found = first + group + first_lane(near);
    }
  }
  if (i < op.point_count && found >= 0) op.out[frame * op.point_count + i] = found;
}

}  // namespace

template <>
void run(Device& device, const FirstBox& op) {
  int blocks_per_frame = ceil_div(op.point_count, kThreads);
  launch(device, first_box, {int64_t(op.frames) * blocks_per_frame, kThreads}, op, blocks_per_frame);
}

}  // namespace pcdet::cuda
