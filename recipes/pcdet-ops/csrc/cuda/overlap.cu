#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/overlap.h"

namespace pcdet::cuda {
namespace {

constexpr int kThreads = 256, kTile = 64;

// Few pairs are near each other. A block lists those of its tile first, so that they fill whole warps.
template <class Boxes>
__global__ void __launch_bounds__(kThreads)
    overlap_tiles(const OverlapMatrix<Boxes> op, int tile_rows, int column_tiles) {
  __shared__ Disc discs[2 * kTile];
  __shared__ uint16_t near[kTile * kTile];
  __shared__ int near_count;
  int64_t first_row = int64_t(blockIdx.x / column_tiles) * tile_rows,
          first_column = blockIdx.x % column_tiles * kTile;
  int rows = lesser<int64_t>(tile_rows, op.a_count - first_row),
      columns = lesser<int64_t>(kTile, op.b_count - first_column);
  float* out = op.out + first_row * op.b_count + first_column;

  int column = threadIdx.x % kTile, top = threadIdx.x / kTile;
  if (top == 0 && column < rows) discs[column] = op.a.disc(first_row + column);
  if (top == 1 && column < columns) discs[kTile + column] = op.b.disc(first_column + column);
  if (threadIdx.x == 0) near_count = 0;
  __syncthreads();
  if (column < columns) {
    Disc disc = discs[kTile + column];
    for (int row = top; row < rows; row += kThreads / kTile) {
      if (discs[row].meets(disc)) near[atomicAdd(&near_count, 1)] = row * kTile + column;
      else out[int64_t(row) * op.b_count + column] = 0;
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < near_count; i += kThreads) {
    int row = near[i] / kTile, other = near[i] % kTile;
    out[int64_t(row) * op.b_count + other] = op.measure(first_row + row, first_column + other);
  }
}

template <class Boxes>
void launch_overlap(Device& device, const OverlapMatrix<Boxes>& op) {
  // With few rows, full tiles would make too few blocks to fill the GPU.
  constexpr int kManyRows = 4096, kLowTile = 8;
  int tile_rows = op.a_count > kManyRows ? kTile : kLowTile, column_tiles = ceil_div(op.b_count, kTile);
  launch(device, overlap_tiles<Boxes>, {ceil_div(op.a_count, tile_rows) * column_tiles, kThreads}, op,
         tile_rows, column_tiles);
}

}  // namespace

template <>
void run(Device& device, const OverlapMatrix<ExactBoxes>& op) {
  launch_overlap(device, op);
}

template <>
void run(Device& device, const OverlapMatrix<StockBoxes>& op) {
  launch_overlap(device, op);
}

PCDET_ELEMENTWISE(OverlapPairs<ExactBoxes>, 32)
PCDET_ELEMENTWISE(OverlapPairs<StockBoxes>, 32)

}  // namespace pcdet::cuda
