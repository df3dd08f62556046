// Sites on a grid, a kernel's window over them, and a hash set of them.
#pragma once

#include "executor.h"

namespace spconv_sites {

constexpr int kAxes = 5;  // the batch and up to four in space; unused axes come last and have one cell
constexpr Key kNoKey = ~Key(0);

// layers/native.py mirrors Grid and Window.
struct Grid {
  int columns;  // of the indices
  int cells[kAxes];

  // A site's number in row-major order, or kNoKey if it is outside.
  ANYWHERE Key key(const int* site) const {
    Key key = 0;
    for (int axis = 0; axis < columns; ++axis) {
      if (site[axis] < 0 || site[axis] >= cells[axis]) return kNoKey;
      key = key * cells[axis] + site[axis];
    }
    return key;
  }

  ANYWHERE void decode(Key key, int* site) const {
    for (int axis = columns - 1; axis >= 0; --axis) {
      site[axis] = key % cells[axis];
      key /= cells[axis];
    }
  }
};

// Links cell x of a coarse grid with the cells x * stride - padding + tap * dilation of a fine one.
struct Window {
  Grid far;  // the grid that reach() lands on
  int far_is_coarse;
  int size[kAxes], stride[kAxes], padding[kAxes], dilation[kAxes];

  int offsets() const { return size[1] * size[2] * size[3] * size[4]; }

  // tap * dilation - padding on each axis, for one offset of the kernel.
  struct Shift {
    int cells[kAxes];
  };

  ANYWHERE Shift shift_of(unsigned offset) const {
    Shift shift;
#pragma unroll
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      shift.cells[axis] = int(offset % size[axis]) * dilation[axis] - padding[axis];
      offset /= size[axis];
    }
    return shift;
  }

  // The key of the far cell that a shift links with `site`, or kNoKey.
  ANYWHERE Key reach(const int* site, const Shift& shift) const {
    Key key = 0, cells_after = 1;
#pragma unroll
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      if (axis >= far.columns) continue;
      const int64_t near = site[axis];
      int64_t cell = far_is_coarse ? near - shift.cells[axis] : near * stride[axis] + shift.cells[axis];
      if (cell < 0) return kNoKey;
      if (far_is_coarse && stride[axis] > 1) {
        if (unsigned(cell) % stride[axis]) return kNoKey;
        cell = unsigned(cell) / stride[axis];
      }
      if (cell >= far.cells[axis]) return kNoKey;
      key += cell * cells_after;
      cells_after *= far.cells[axis];
    }
    return key;
  }
};

// Open addressing with linear probing. It starts as all kNoKey, and always keeps a free slot.
struct KeySet {
  Key* keys;
  int64_t capacity;  // below 2^32

  ANYWHERE int64_t first_slot(Key key) const {
    constexpr Key kGoldenRatio = 0x9e3779b97f4a7c15;
    key *= kGoldenRatio;
    key = (key ^ (key >> 32)) * kGoldenRatio;
    return ((key >> 32) * capacity) >> 32;
  }

  // Returns the key's slot.
  ANYWHERE int64_t insert(Key key, bool& is_new) const {
    for (int64_t slot = first_slot(key);; slot = slot + 1 == capacity ? 0 : slot + 1) {
      const Key held = compare_and_swap(keys + slot, kNoKey, key);
      is_new = held == kNoKey;
      if (is_new || held == key) return slot;
    }
  }

  // Returns the key's slot, or -1.
  ANYWHERE int64_t find(Key key) const {
    for (int64_t slot = first_slot(key);; slot = slot + 1 == capacity ? 0 : slot + 1) {
      const Key held = keys[slot];
      if (held == key) return slot;
      if (held == kNoKey) return -1;
    }
  }
};

}  // namespace spconv_sites
