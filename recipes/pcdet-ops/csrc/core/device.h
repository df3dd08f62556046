// Where an operator runs. Each operator is a plain struct of pointers and sizes: ops/ computes it on the
// CPU and cuda/ on the GPU.
#pragma once

#include "core/base.h"

namespace pcdet {

// Lent to an operator for one call.
class Device {
 public:
  int ordinal = -1;  // -1 is the CPU
  void* stream = nullptr;

  // Uninitialised, aligned to 16 bytes, valid until the call returns; on a GPU, from torch's allocator.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(sizeof(T) * greater<int64_t>(count, 1)));
  }

 protected:
  virtual void* allocate(size_t bytes) = 0;
  ~Device() = default;
};

namespace cuda {

// Defined in cuda/ for every operator.
template <class Op>
void run(Device& device, const Op& op);

int select(int ordinal);  // returns the device that was current
void fill(Device& device, void* address, int byte, size_t bytes);
void download(Device& device, void* host, const void* source, size_t bytes);  // waits for the stream

}  // namespace cuda

}  // namespace pcdet
