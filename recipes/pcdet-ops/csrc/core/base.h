// What the CPU and CUDA code have in common. Neither compiler may fuse a multiply with an add unless the
// source says fmaf, so a function marked PCDET_HD rounds alike on both.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define PCDET_HD __host__ __device__ __forceinline__
#define PCDET_COLD __host__ __device__ __noinline__ inline
#else
#define PCDET_HD inline __attribute__((always_inline))
#define PCDET_COLD inline
#endif

#ifdef __CUDA_ARCH__
#define PCDET_UNROLL _Pragma("unroll")
#define PCDET_NO_UNROLL _Pragma("unroll 1")
#else
#define PCDET_UNROLL
#define PCDET_NO_UNROLL
#endif

// Compiles a CPU loop twice; the loader picks one. Such a function must not throw.
#define PCDET_SIMD __attribute__((target_clones("fma", "default")))

namespace pcdet {

// The longest axis of a tensor. It leaves room for an int to step a tile past the end.
constexpr int64_t kMaxSize = 2'000'000'000;

template <class T>
PCDET_HD T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
PCDET_HD T greater(T a, T b) {
  return b > a ? b : a;
}

// NaN gives `low`, so the result is always safe to convert to an index.
template <class T>
PCDET_HD T clamp(T value, T low, T high) {
  return lesser(greater(low, value), high);
}

PCDET_HD int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// For numbers that are not negative. A GPU divides in 32 bits several times faster than in 64.
PCDET_HD int64_t divide(int64_t a, unsigned b) { return a >> 32 ? a / b : unsigned(a) / b; }

PCDET_HD bool in_range(int index, int size) { return unsigned(index) < unsigned(size); }

PCDET_HD bool is_finite(float value) { return fabsf(value) < INFINITY; }

// Reads memory that the running kernel does not write, which lets the GPU issue the load early.
template <class T>
PCDET_HD T load(const T* address) {
#ifdef __CUDA_ARCH__
  return __ldg(address);
#else
  return *address;
#endif
}

// The `kNanoseconds` of an elementwise operator that calls `accumulate`: with no cost, no thread is started.
constexpr int kOneThread = 0;

// Returns the old value. Atomic on the GPU; on the CPU, only one thread may add to an address.
template <class T>
PCDET_HD T accumulate(T* address, T value) {
#ifdef __CUDA_ARCH__
  return atomicAdd(address, value);
#else
  T old = *address;
  *address = old + value;
  return old;
#endif
}

// An array of float32 or of float64.
struct Reals {
  const void* data;
  bool is_double;

  PCDET_HD double operator[](int64_t i) const {
    return is_double ? load(static_cast<const double*>(data) + i) : load(static_cast<const float*>(data) + i);
  }
};

// V neighbouring 4-byte elements, moved by one instruction. V is 1 or 4.
template <class T, int V>
struct alignas(sizeof(T) * V) Pack {
  T at[V];

  static PCDET_HD Pack from(const T* address) {
    Pack pack;
#ifdef __CUDA_ARCH__
    if constexpr (V == 4) {
      int4 bits = __ldg(reinterpret_cast<const int4*>(address));
      memcpy(&pack, &bits, sizeof pack);
    } else
#endif
      for (int v = 0; v < V; ++v) pack.at[v] = load(address + v);
    return pack;
  }

  PCDET_HD void store(T* address) const {
#ifdef __CUDA_ARCH__
    if constexpr (V == 4) {
      int4 bits;
      memcpy(&bits, this, sizeof bits);
      __stwb(reinterpret_cast<int4*>(address), bits);  // nvcc may split a plain assignment into four
    } else
#endif
      for (int v = 0; v < V; ++v) address[v] = at[v];
  }
};

// Whether rows of this length, in all of these arrays, can be moved as packs of 4.
template <class... T>
bool packable(int64_t row_length, const T*... arrays) {
  return row_length % 4 == 0 && ((reinterpret_cast<uintptr_t>(arrays) % 16 == 0) && ...);
}

}  // namespace pcdet
