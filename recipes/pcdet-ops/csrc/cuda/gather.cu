// Channels-first grouping and interpolation. Their reads are scattered, so a block keeps a few rows of the
// table in shared memory when they fit and are used enough.
#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/gather.h"

namespace pcdet::cuda {
namespace {

constexpr int kThreads = 512;

struct Tiling {
  int channels, channel_tiles, parts;
  int64_t part_size;
  bool staged;
  Geometry geometry;
};

template <int Taps>
Tiling plan(const Device& device, const Lookup<Taps>& lookup, int pack) {
  constexpr size_t kSharedBudget = 64 * 1024;
  constexpr int kMostStagedRows = 16, kBlocksPerProcessor = 2;
  Limits limit = limits(device);
  int64_t row_bytes = sizeof(float) * greater(lookup.table_size, 1);
  int64_t fitting = lesser(kSharedBudget, limit.shared_memory) / row_bytes;
  int64_t reuse = lookup.outputs * Taps / greater(lookup.table_size, 1);
  Tiling tiling;
  tiling.staged = fitting > 0 && reuse > 0;
  tiling.channels =
      int(lesser<int64_t>(lookup.channels, tiling.staged ? lesser<int64_t>(fitting, kMostStagedRows) : 1));
  tiling.channel_tiles = ceil_div(lookup.channels, tiling.channels);
  int64_t tiles = int64_t(lookup.frames) * tiling.channel_tiles, step = kThreads * (tiling.staged ? pack : 1);
  int64_t parts = tiling.staged ? clamp<int64_t>(kBlocksPerProcessor * limit.processors / tiles, 1, reuse)
                                : ceil_div(lookup.outputs, step);
  tiling.part_size = ceil_div(lookup.outputs, parts * step) * step;
  tiling.parts = ceil_div(lookup.outputs, tiling.part_size);
  tiling.geometry = {tiles * tiling.parts, kThreads, tiling.staged ? size_t(row_bytes * tiling.channels) : 0};
  return tiling;
}

// A block's share: some channels of one frame, for some of the outputs.
struct Tile {
  int64_t frame, first_row, begin, end;
  int channels;

  template <int Taps>
  PCDET_DEVICE Tile(const Lookup<Taps>& lookup, const Tiling& tiling) {
    unsigned tile = blockIdx.x / tiling.parts;
    int channel = tile % tiling.channel_tiles * tiling.channels;
    frame = tile / tiling.channel_tiles;
    first_row = frame * lookup.channels + channel;
    channels = lesser(tiling.channels, lookup.channels - channel);
    begin = blockIdx.x % tiling.parts * tiling.part_size;
    end = lesser(begin + tiling.part_size, lookup.outputs);
  }
};

// The indices and weights of V outputs.
template <int Taps, int V>
struct OutputTaps {
  int index[Taps * V];
  float weight[Taps * V];

  PCDET_DEVICE OutputTaps(const Lookup<Taps>& lookup, int64_t output) {
#pragma unroll
    for (int t = 0; t < Taps; ++t) {
      auto indices = Pack<int, V>::from(lookup.indices + output * Taps + t * V);
      Pack<float, V> weights = {};
      if (Taps > 1) weights = Pack<float, V>::from(lookup.weights + output * Taps + t * V);
      for (int v = 0; v < V; ++v) index[t * V + v] = indices.at[v], weight[t * V + v] = weights.at[v];
    }
  }
};

template <int Taps, int V, bool Staged>
__global__ void __launch_bounds__(kThreads) gather(const Gather<Taps> op, const Tiling tiling) {
  extern __shared__ float staged[];
  const Lookup<Taps>& lookup = op.lookup;
  const Tile tile(lookup, tiling);
  const float* rows = op.table + tile.first_row * lookup.table_size;
  if (Staged) {
#pragma unroll 8
    for (int i = threadIdx.x; i < tile.channels * lookup.table_size; i += kThreads)
      staged[i] = load(rows + i);
    __syncthreads();
  }
  for (int64_t j = tile.begin + threadIdx.x * V; j < tile.end; j += kThreads * V) {
    const OutputTaps<Taps, V> taps(lookup, tile.frame * lookup.outputs + j);
    const float* row = Staged ? staged : rows;
    float* out = op.dense + tile.first_row * lookup.outputs + j;
    for (int c = 0; c < tile.channels; ++c, row += lookup.table_size, out += lookup.outputs) {
      Pack<float, V> values;
#pragma unroll
      for (int v = 0; v < V; ++v)
        values.at[v] = lookup.blend(row, taps.index + v * Taps, taps.weight + v * Taps);
      values.store(out);
    }
  }
}

template <int Taps>
void launch_gather(Device& device, const Gather<Taps>& op) {
  const Lookup<Taps>& lookup = op.lookup;
  if (lookup.empty()) return;
  bool packed = packable(lookup.outputs, lookup.indices, lookup.weights, op.dense);
  Tiling tiling = plan(device, lookup, packed ? 4 : 1);
  auto staged = packed ? gather<Taps, 4, true> : gather<Taps, 1, true>;
  launch(device, tiling.staged ? staged : gather<Taps, 1, false>, tiling.geometry, op, tiling);
}

}  // namespace

template <>
void run(Device& device, const Gather<1>& op) {
  launch_gather(device, op);
}

template <>
void run(Device& device, const Gather<3>& op) {
  launch_gather(device, op);
}

}  // namespace pcdet::cuda
