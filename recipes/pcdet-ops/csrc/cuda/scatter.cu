// The gradients of channels-first grouping and interpolation.
//
// Many outputs read the same point, and atomic additions to one address take turns. All channels share the
// indices, so these are sorted once; then a thread sums a point's terms itself, and adds the sum.
#include "cuda/launch.cuh"
#include "cuda/warp.cuh"
#include "ops/gather.h"

namespace pcdet::cuda {
namespace {

constexpr int kSortThreads = 1024, kMaxTable = 8 * kSortThreads;
constexpr int kMaxPart = 2048;
constexpr int kThreads = 512, kChannels = 4;
constexpr int kMaxRun = 16;  // a point with more terms is shared by several threads

// Terms [start, start + length) of a part, which all go to one point.
struct alignas(8) Run {
  int point;
  uint16_t start, length;
};

template <int Taps>
struct Term {
  int output;
  PCDET_DEVICE float weigh(float value) const { return value; }
};

template <>
struct alignas(8) Term<3> {
  int output;
  float weight;
  PCDET_DEVICE float weigh(float value) const { return value * weight; }
};

// Each frame's outputs are cut into parts that fit in shared memory.
template <int Taps>
struct Parts {
  int size, count;
  Term<Taps>* terms;
  Run* runs;
  int* run_counts;
};

// A number of runs and one of terms share an int, so that one prefix sum serves both.
constexpr int kTermBits = 16;
static_assert(3 * kMaxPart < 1 << kTermBits);
PCDET_DEVICE int runs_of(int packed) { return packed >> kTermBits; }
PCDET_DEVICE int terms_of(int packed) { return packed & ((1 << kTermBits) - 1); }

// A counting sort of one part's terms by their points.
template <int Taps>
__global__ void __launch_bounds__(kSortThreads)
    sort_terms(const Lookup<Taps> lookup, const Parts<Taps> parts) {
  constexpr int kEach = Taps * kMaxPart / kSortThreads, kPointsEach = kMaxTable / kSortThreads;
  __shared__ int offsets[kMaxTable];  // of runs and of terms
  int64_t begin = int64_t(blockIdx.x % parts.count) * parts.size,
          slot = int64_t(blockIdx.x) * parts.size * Taps;
  int64_t first = (blockIdx.x / parts.count * lookup.outputs + begin) * Taps;
  int term_count = int(lesser<int64_t>(parts.size, lookup.outputs - begin)) * Taps;
  int points[kEach], ranks[kEach];
  Term<Taps> terms[kEach];
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    int i = k * kSortThreads + threadIdx.x;
    points[k] = i < term_count ? load(lookup.indices + first + i) : -1;
    terms[k].output = i / Taps;
    if constexpr (Taps > 1) terms[k].weight = i < term_count ? load(lookup.weights + first + i) : 0;
  }
  for (int k = 0; k < kPointsEach; ++k) offsets[k * kSortThreads + threadIdx.x] = 0;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kEach; ++k)
    ranks[k] = in_range(points[k], lookup.table_size) ? atomicAdd(&offsets[points[k]], 1) : -1;
  __syncthreads();
#pragma unroll
  for (int k = 0; k < kPointsEach; ++k) {
    int& count = offsets[k * kSortThreads + threadIdx.x];
    int runs = (count + kMaxRun - 1) / kMaxRun;
    count |= runs << kTermBits;
  }
  int total = block_offsets<kPointsEach>(offsets);
  if (threadIdx.x == 0) parts.run_counts[blockIdx.x] = runs_of(total);
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (ranks[k] < 0) continue;
    int point = points[k], offset = offsets[point], position = terms_of(offset) + ranks[k];
    parts.terms[slot + position] = terms[k];
    if (ranks[k] % kMaxRun) continue;
    int end = terms_of(point + 1 < kMaxTable ? offsets[point + 1] : total);
    parts.runs[slot + runs_of(offset) + ranks[k] / kMaxRun] = {point, uint16_t(position),
                                                               uint16_t(lesser(end - position, kMaxRun))};
  }
}

template <int Taps>
__global__ void __launch_bounds__(kThreads, 2)
    sum_runs(const Scatter<Taps> op, const Parts<Taps> parts, int channel_tiles) {
  constexpr int kInFlight = 4;
  __shared__ float4 staged[kMaxPart];  // kChannels of each output
  const Lookup<Taps>& lookup = op.lookup;
  unsigned part = blockIdx.x / channel_tiles;
  int channel = blockIdx.x % channel_tiles * kChannels,
      channels = lesser(kChannels, lookup.channels - channel);
  int64_t row = int64_t(part / parts.count) * lookup.channels + channel,
          begin = int64_t(part % parts.count) * parts.size;
  int size = int(lesser<int64_t>(parts.size, lookup.outputs - begin)),
      run_count = load(parts.run_counts + part);
  const float* rows[kChannels];
  for (int c = 0; c < kChannels; ++c)
    rows[c] = op.dense + (row + lesser(c, channels - 1)) * lookup.outputs + begin;
#pragma unroll
  for (int k = 0; k < kMaxPart / kThreads; ++k) {
    int j = lesser<int>(k * kThreads + threadIdx.x, size - 1);
    staged[k * kThreads + threadIdx.x] = {load(rows[0] + j), load(rows[1] + j), load(rows[2] + j),
                                          load(rows[3] + j)};
  }
  __syncthreads();

  int64_t slot = int64_t(part) * parts.size * Taps;
  for (int i = threadIdx.x; i < run_count; i += kThreads) {
    Run run = parts.runs[slot + i];
    const Term<Taps>* terms = parts.terms + slot + run.start;
    float sums[kChannels] = {};
    for (int first = 0; first < run.length; first += kInFlight) {
      Term<Taps> read[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) read[k] = terms[lesser(first + k, run.length - 1)];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (first + k >= run.length) continue;
        float4 value = staged[read[k].output];
        sums[0] += read[k].weigh(value.x), sums[1] += read[k].weigh(value.y);
        sums[2] += read[k].weigh(value.z), sums[3] += read[k].weigh(value.w);
      }
    }
#pragma unroll
    for (int c = 0; c < kChannels; ++c)
      if (c < channels) atomicAdd(op.table + (row + c) * lookup.table_size + run.point, sums[c]);
  }
}

// For tables too long to sort into, and for too few channels to pay for the sort.
template <int Taps>
struct ScatterDirectly {
  Scatter<Taps> op;

  int64_t rows() const { return op.lookup.frames * op.lookup.outputs; }
  int columns() const { return 1; }

  __device__ void operator()(int64_t output, int) const {
    const Lookup<Taps>& lookup = op.lookup;
    int64_t frame = output / lookup.outputs, j = output - frame * lookup.outputs;
    for (int t = 0; t < Taps; ++t) {
      int point = load(lookup.indices + output * Taps + t);
      if (!in_range(point, lookup.table_size)) continue;
      float weight = Taps == 1 ? 1 : load(lookup.weights + output * Taps + t);
#pragma unroll 4
      for (int64_t row = frame * lookup.channels; row < (frame + 1) * lookup.channels; ++row)
        atomicAdd(op.table + row * lookup.table_size + point,
                  weight * load(op.dense + row * lookup.outputs + j));
    }
  }
};

template <int Taps>
void launch_scatter(Device& device, const Scatter<Taps>& op) {
  const Lookup<Taps>& lookup = op.lookup;
  if (lookup.empty()) return;
  if (lookup.table_size > kMaxTable || lookup.channels < 2 * kChannels)
    return launch_elementwise(device, ScatterDirectly<Taps>{op});
  Parts<Taps> parts;
  parts.size = int(lesser<int64_t>(lookup.outputs, kMaxPart));
  parts.count = ceil_div(lookup.outputs, parts.size);
  int64_t all_parts = int64_t(lookup.frames) * parts.count, all_terms = all_parts * parts.size * Taps;
  parts.terms = device.scratch<Term<Taps>>(all_terms);
  parts.runs = device.scratch<Run>(all_terms);
  parts.run_counts = device.scratch<int>(all_parts);
  launch(device, sort_terms<Taps>, {all_parts, kSortThreads}, lookup, parts);
  int channel_tiles = ceil_div(lookup.channels, kChannels);
  launch(device, sum_runs<Taps>, {all_parts * channel_tiles, kThreads}, op, parts, channel_tiles);
}

}  // namespace

template <>
void run(Device& device, const Scatter<1>& op) {
  launch_scatter(device, op);
}

template <>
void run(Device& device, const Scatter<3>& op) {
  launch_scatter(device, op);
}

}  // namespace pcdet::cuda
