// Grouping and interpolation. Here an index out of range reads 0 and receives no gradient; ops/checks.h
// has the checks that `pcdet_ops` adds.
#pragma once

#include "core/points.h"

namespace pcdet {

// Channels first: dense[b, c, j] is made of `Taps` entries of table[b, c, :], weighted if there are three.
template <int Taps>
struct Lookup {
  const int* indices;
  const float* weights;
  int frames, channels, table_size;
  int64_t outputs;

  int64_t rows() const { return int64_t(frames) * channels; }
  bool empty() const { return frames == 0 || channels == 0 || outputs == 0; }

  PCDET_HD float blend(const float* row, const int* index, const float* weight) const {
    float value = in_range(index[0], table_size) ? row[index[0]] : 0;
    if (Taps == 1) return value;
    value *= weight[0];
    for (int t = 1; t < Taps; ++t)
      value = fmaf(weight[t], in_range(index[t], table_size) ? row[index[t]] : 0, value);
    return value;
  }
};

template <int Taps>
struct Gather {
  Lookup<Taps> lookup;
  const float* table;
  float* dense;
};

template <int Taps>
struct Scatter {
  Lookup<Taps> lookup;
  const float* dense;
  float* table;
};

// out[m, c, k] = features[frame's first row + indices[m, k], c]
template <int V>
struct StackGroup {
  Frames frames;
  const float* features;
  const int* indices;
  float* out;
  int channels, slots;

  // A thread reads V channels of V points, and writes them transposed.
  static constexpr int kNanoseconds = V * V;
  int64_t rows() const { return frames.queries; }
  int columns() const { return slots / V * (channels / V); }

  PCDET_HD void operator()(int64_t query, int column) const {
    unsigned slot_packs = slots / V, channel_pack = unsigned(column) / slot_packs;
    int channel = channel_pack * V, slot = (column - channel_pack * slot_packs) * V;
    auto index = Pack<int, V>::from(indices + query * slots + slot);
    Frame frame = frames.of(query);
    Pack<float, V> read[V] = {};
    PCDET_UNROLL
    for (int k = 0; k < V; ++k)
      if (in_range(index.at[k], frame.size))
        read[k] = Pack<float, V>::from(features + (frame.begin + index.at[k]) * channels + channel);
    PCDET_UNROLL
    for (int c = 0; c < V; ++c) {
      Pack<float, V> values;
      for (int k = 0; k < V; ++k) values.at[k] = read[k].at[c];
      values.store(out + (query * channels + channel + c) * slots + slot);
    }
  }
};

// Ball queries pad a row with its first index, and empty balls all name point 0. Those repeats are
// summed in a register, across a few queries, so that they do not queue up on one address.
template <int V>
struct StackGroupGrad {
  Frames frames;
  const float* grad_out;
  const int* indices;
  float* grad_in;
  int channels, slots;

  static constexpr int kRun = 4, kBatch = 4;
  static constexpr int kNanoseconds = kOneThread;
  int64_t rows() const { return ceil_div(frames.queries, kRun); }
  int columns() const { return slots ? channels : 0; }

  PCDET_HD void operator()(int64_t run, int channel) const {
    Frame frame = {0, 0, 0};
    int repeated = -1;
    float sum = 0;
    for (int64_t query = run * kRun; query < lesser(run * kRun + kRun, frames.queries); ++query) {
      const int* row = indices + query * slots;
      const float* grads = grad_out + (query * channels + channel) * slots;
      int first = load(row);
      if (first != repeated || query >= frame.queries_end) {
        add(frame, repeated, channel, sum);
        if (query >= frame.queries_end) frame = frames.of(query);
        repeated = first;
        sum = 0;
      }
      for (int slot = 0; slot < slots; slot += kBatch * V) {
        Pack<int, V> index[kBatch];
        Pack<float, V> grad[kBatch];
        PCDET_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          int at = lesser(slot + i * V, slots - V);
          index[i] = Pack<int, V>::from(row + at);
          grad[i] = Pack<float, V>::from(grads + at);
        }
        PCDET_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          if (slot + i * V >= slots) break;
          PCDET_UNROLL
          for (int v = 0; v < V; ++v) {
            if (index[i].at[v] == repeated) sum += grad[i].at[v];
            else add(frame, index[i].at[v], channel, grad[i].at[v]);
          }
        }
      }
    }
    add(frame, repeated, channel, sum);
  }

 private:
  PCDET_HD void add(const Frame& frame, int index, int channel, float grad) const {
    if (in_range(index, frame.size)) accumulate(grad_in + (frame.begin + index) * channels + channel, grad);
  }
};

// out[m] = sum over j of weights[m, j] * features[indices[m, j]]
template <int V>
struct StackInterpolate {
  const float* features;
  const int* indices;
  const float* weights;
  float* out;
  int point_count, query_count, channels;

  static constexpr int kNanoseconds = 5;
  int64_t rows() const { return query_count; }
  int columns() const { return channels / V; }

  PCDET_HD void operator()(int64_t query, int column) const {
    Pack<float, V> sum = {};
    PCDET_UNROLL
    for (int t = 0; t < 3; ++t) {
      int point = load(indices + 3 * query + t);
      float weight = load(weights + 3 * query + t);
      Pack<float, V> feature = {};
      if (in_range(point, point_count))
        feature = Pack<float, V>::from(features + int64_t(point) * channels + column * V);
      for (int v = 0; v < V; ++v) sum.at[v] = fmaf(weight, feature.at[v], sum.at[v]);
    }
    sum.store(out + query * channels + column * V);
  }
};

struct StackInterpolateGrad {
  const float* grad_out;
  const int* indices;
  const float* weights;
  float* grad_in;
  int point_count, query_count, channels;

  // Neighbouring queries often share a point: a thread takes a few and merges what it can.
  static constexpr int kRun = 3;
  static constexpr int kNanoseconds = kOneThread;
  int64_t rows() const { return ceil_div(query_count, kRun); }
  int columns() const { return channels; }

  PCDET_HD void operator()(int64_t run, int channel) const {
    int points[3 * kRun];
    float grads[3 * kRun];
    PCDET_UNROLL
    for (int i = 0; i < 3 * kRun; ++i) {
      int64_t wanted = run * kRun + i / 3, query = lesser<int64_t>(wanted, query_count - 1);
      points[i] = wanted == query ? load(indices + 3 * query + i % 3) : -1;
      grads[i] = load(weights + 3 * query + i % 3) * load(grad_out + query * channels + channel);
    }
    PCDET_UNROLL
    for (int i = 0; i < 3 * kRun; ++i) {
      PCDET_UNROLL
      for (int j = i + 1; j < 3 * kRun; ++j)
        if (points[j] == points[i]) grads[i] += grads[j], points[j] = -1;
      if (in_range(points[i], point_count) && grads[i] != 0)
        accumulate(grad_in + int64_t(points[i]) * channels + channel, grads[i]);
    }
  }
};

}  // namespace pcdet
