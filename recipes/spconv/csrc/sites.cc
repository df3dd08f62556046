// The indexing behind every sparse layer: which sites are active in the output, and which input row each
// of them reads at each kernel offset. layers/native.py calls these functions, and torch owns all memory.
#include <algorithm>
#include <string>

#ifdef __CUDACC__
#include <cub/block/block_radix_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#endif

#include "grid.h"

namespace spconv_sites {

// Rows of the indices that need the caller's attention, or -1.
struct Findings {
  int outside, repeated;
};

// A hash table from site to row, and a copy of the indices, which users may later change in place.
struct Sites {
  KeySet set;
  int* row_in_slot;
  Findings* findings;
  int* indices;

  static int64_t capacity(int count) { return 2 * int64_t(count) + 1; }
  static size_t table_bytes(int count) {
    return capacity(count) * (sizeof(Key) + sizeof(int)) + sizeof(Findings);
  }

  Sites(void* memory, int count)
      : set{static_cast<Key*>(memory), capacity(count)},
        row_in_slot(reinterpret_cast<int*>(set.keys + set.capacity)),
        findings(reinterpret_cast<Findings*>(row_in_slot + set.capacity)),
        indices(reinterpret_cast<int*>(findings + 1)) {}
};

// Distinct keys, at most `bound` of them, in the order in which they were found.
struct Reached {
  KeySet set;
  int* last;  // position in `keys`
  Key* keys;

  // Sites share most of the cells that they reach, so the set is rarely near its bound.
  static int64_t capacity(int bound) { return int64_t(bound) + bound / 4 + 1; }
  static size_t table_bytes(int bound) { return (capacity(bound) + 1) * sizeof(Key); }

  Reached(void* memory, int bound)
      : set{static_cast<Key*>(memory), capacity(bound)},
        last(reinterpret_cast<int*>(set.keys + set.capacity)),
        keys(set.keys + set.capacity + 1) {}
};

struct InsertSite : RowStep {
  Grid grid;
  const int* indices;
  Sites sites;

  ANYWHERE void operator()(int row) const {
    const int64_t start = int64_t(row) * grid.columns;
    for (int axis = 0; axis < grid.columns; ++axis) sites.indices[start + axis] = indices[start + axis];
    const Key key = grid.key(indices + start);
    if (key == kNoKey) return raise_to(&sites.findings->outside, row);
    bool is_new;
    raise_to(sites.row_in_slot + sites.set.insert(key, is_new), row);
    if (!is_new) raise_to(&sites.findings->repeated, row);
  }
};

struct ReachSite {
  Window window;
  const int* indices;
  Reached reached;
  Window::Shift shift;

  ANYWHERE void start(int offset) { shift = window.shift_of(offset); }

  ANYWHERE void operator()(int row) const {
    const Key key = window.reach(indices + int64_t(row) * window.far.columns, shift);
    if (key == kNoKey) return;
    bool is_new;
    reached.set.insert(key, is_new);
    if (is_new) reached.keys[increment(reached.last)] = key;
  }
};

struct DecodeSite : RowStep {
  Grid grid;
  const Key* keys;
  int* indices;

  ANYWHERE void operator()(int row) const { grid.decode(keys[row], indices + int64_t(row) * grid.columns); }
};

struct FindNeighbour {
  Window window;
  Sites far;
  const int* indices;
  int count;
  int* rows;
  Window::Shift shift;
  int* rows_at_offset;

  ANYWHERE void start(int offset) {
    shift = window.shift_of(offset);
    rows_at_offset = rows + int64_t(offset) * count;
  }

  ANYWHERE void operator()(int row) const {
    const Key key = window.reach(indices + int64_t(row) * window.far.columns, shift);
    const int64_t slot = key == kNoKey ? -1 : far.set.find(key);
    rows_at_offset[row] = slot < 0 ? -1 : far.row_in_slot[slot];
  }
};

#ifdef __CUDACC__
__device__ unsigned mask_of(const int* rows, int offsets, int count, int row) {
  unsigned mask = 0;
#pragma unroll 9
  for (int offset = 0; offset < offsets; ++offset)
    mask |= unsigned(rows[int64_t(offset) * count + row] >= 0) << offset;
  return mask;
}

__global__ void mask_rows(const int* rows, int offsets, int count, unsigned* masks, int* order) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= count) return;
  masks[row] = mask_of(rows, offsets, count, row);
  order[row] = row;
}

// A full sort is a dozen launches, which cost a small scene more than a perfect order saves it. So up to
// kSmallScene rows are sorted only within chunks, by one kernel.
constexpr int kSmallScene = 40000, kChunkThreads = 512, kRowsPerThread = 8;
constexpr int kChunkRows = kChunkThreads * kRowsPerThread;

__global__ __launch_bounds__(kChunkThreads) void sort_chunks(int offsets, int count, unsigned* masks,
                                                             int* order) {
  using Sort = cub::BlockRadixSort<unsigned, kChunkThreads, kRowsPerThread, int>;
  __shared__ typename Sort::TempStorage storage;
  const int start = blockIdx.x * kChunkRows;
  unsigned own_masks[kRowsPerThread];
  int own_rows[kRowsPerThread];
  for (int item = 0; item < kRowsPerThread; ++item) {
    const int row = own_rows[item] = start + threadIdx.x * kRowsPerThread + item;
    own_masks[item] = row < count ? masks[row] : ~0u;  // the sort is stable, so this padding stays last
  }
  Sort(storage).SortBlockedToStriped(own_masks, own_rows, 0, offsets);
  for (int item = 0; item < kRowsPerThread; ++item) {
    const int place = start + item * kChunkThreads + threadIdx.x;
    if (place >= count) break;
    masks[place] = own_masks[item];
    order[place] = own_rows[item];
  }
}

int key_bits(const Grid& grid) {
  Key cells = 1;
  for (int axis = 0; axis < grid.columns; ++axis) cells *= grid.cells[axis];
  return 64 - __builtin_clzll(cells);
}

// The scratch memory of either sort is `count` times 8 bytes for the data, and then what cub asks for.
size_t cub_bytes(int count) {
  size_t for_keys = 0, for_masks = 0;
  Key* keys = nullptr;
  unsigned* masks = nullptr;
  int* order = nullptr;
  check(cub::DeviceRadixSort::SortKeys(nullptr, for_keys, keys, keys, count));
  check(cub::DeviceRadixSort::SortPairs(nullptr, for_masks, masks, masks, order, order, count));
  return std::max(for_keys, for_masks);
}
#endif

// Exceptions cannot cross ctypes. Returns the message of one, or null.
template <class Body>
const char* error_of(Body body) {
  static thread_local std::string message;
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED size_t spconv_sites_bytes(int count, int columns) {
  return Sites::table_bytes(count) + sizeof(int) * count * columns;
}

EXPORTED size_t spconv_reached_bytes(int bound) { return Reached::table_bytes(bound) + sizeof(Key) * bound; }

// Waits for the GPU only if `findings` is given.
EXPORTED const char* spconv_hash_sites(intptr_t stream, const Grid* grid, const int* indices, int count,
                                       void* memory, Findings* findings) {
  return error_of([&] {
    const Executor executor{stream};
    const Sites sites(memory, count);
    executor.set_all_bits(memory, Sites::table_bytes(count));
    executor.for_each(count, 1, InsertSite{{}, *grid, indices, sites});
    if (findings) executor.copy_to_host(findings, sites.findings, sizeof(Findings));
  });
}

// Collects the far cells that any site reaches, and waits for the GPU to count them.
EXPORTED const char* spconv_reach_sites(intptr_t stream, const Window* window, void* sites, int count,
                                        void* memory, int bound, int* found) {
  return error_of([&] {
    const Executor executor{stream};
    const Reached reached(memory, bound);
    executor.set_all_bits(memory, Reached::table_bytes(bound));
    executor.for_each(count, window->offsets(), ReachSite{*window, Sites(sites, count).indices, reached});
    executor.copy_to_host(found, reached.last, sizeof(int));
    ++*found;
  });
}

// The GPU finds sites in a different order each time, so it sorts them.
EXPORTED const char* spconv_write_sites(intptr_t stream, const Grid* grid, void* memory, int bound, int found,
                                        Key* scratch, size_t scratch_bytes, int* indices) {
  return error_of([&] {
    const Executor executor{stream};
    Key* keys = Reached(memory, bound).keys;
#ifdef __CUDACC__
    if (executor.on_gpu() && found) {
      size_t spare = scratch_bytes - sizeof(Key) * found;
      check(cub::DeviceRadixSort::SortKeys(scratch + found, spare, keys, scratch, found, 0, key_bits(*grid),
                                           executor.stream()));
      keys = scratch;
    }
#endif
    executor.for_each(found, 1, DecodeSite{{}, *grid, keys, indices});
  });
}

// rows[offset][i] becomes the row of the far site that near site i is linked with, or -1, for the first
// `offsets` of the window.
EXPORTED const char* spconv_find_neighbours(intptr_t stream, const Window* window, void* far, int far_count,
                                            void* near, int near_count, int offsets, int* rows) {
  return error_of([&] {
    const FindNeighbour step{*window, Sites(far, far_count), Sites(near, near_count).indices, near_count,
                             rows};
    Executor{stream}.for_each(near_count, offsets, step);
  });
}

#ifdef __CUDACC__
EXPORTED const char* spconv_sort_bytes(int count, size_t* bytes) {
  return error_of([&] { *bytes = sizeof(Key) * count + cub_bytes(count); });
}

// A mask has a bit for each of up to 32 offsets that has a neighbour. Sorting puts like masks in one tile of
// the implicit GEMM, which skips the offsets that no row of the tile needs.
EXPORTED const char* spconv_sort_masks(intptr_t stream, const int* rows, int offsets, int count, Key* scratch,
                                       size_t scratch_bytes, unsigned* masks, int* order) {
  return error_of([&] {
    if (count == 0) return;
    constexpr int kThreads = 256;
    const Executor executor{stream};
    const bool is_small = count <= kSmallScene;
    auto* unsorted_masks = is_small ? masks : reinterpret_cast<unsigned*>(scratch);
    auto* unsorted_order = is_small ? order : reinterpret_cast<int*>(unsorted_masks + count);
    mask_rows<<<(count + kThreads - 1) / kThreads, kThreads, 0, executor.stream()>>>(
        rows, offsets, count, unsorted_masks, unsorted_order);
    if (is_small) {
      sort_chunks<<<(count + kChunkRows - 1) / kChunkRows, kChunkThreads, 0, executor.stream()>>>(
          offsets, count, masks, order);
      return check(cudaGetLastError());
    }
    size_t spare = scratch_bytes - sizeof(Key) * count;
    check(cub::DeviceRadixSort::SortPairs(scratch + count, spare, unsorted_masks, masks, unsorted_order,
                                          order, count, 0, offsets, executor.stream()));
  });
}
#endif

}  // namespace spconv_sites
