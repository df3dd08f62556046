// The host's side of a kernel launch.
#pragma once

#include <cuda_runtime.h>

#include "core/device.h"

namespace pcdet::cuda {

// What every GPU gives a block without being asked.
constexpr size_t kBasicSharedMemory = 48 * 1024;

struct Limits {
  int processors;
  size_t shared_memory;  // the most that one block may ask for
  bool cooperative;      // whether it can promise that blocks run at the same time
};

Limits limits(const Device& device);

void check(cudaError_t status);

struct Geometry {
  int64_t blocks;
  int threads;
  size_t shared_memory = 0;
};

template <class... Parameters, class... Arguments>
void launch(Device& device, void (*kernel)(Parameters...), Geometry geometry, const Arguments&... arguments) {
  if (geometry.blocks == 0) return;
  if (geometry.blocks > INT32_MAX) check(cudaErrorInvalidConfiguration);
  // Always the same value, so that threads launching at once cannot lower it for each other.
  if (geometry.shared_memory > kBasicSharedMemory)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               limits(device).shared_memory));
  kernel<<<unsigned(geometry.blocks), geometry.threads, geometry.shared_memory,
           cudaStream_t(device.stream)>>>(arguments...);
  check(cudaGetLastError());
}

// For blocks that wait for each other. Returns false if they cannot all run at once, as on a shared GPU.
template <class... Parameters>
bool launch_together(Device& device, void (*kernel)(Parameters...), Geometry geometry,
                     Parameters... arguments) {
  void* addresses[] = {&arguments...};
  cudaError_t status =
      cudaLaunchCooperativeKernel((void*)kernel, unsigned(geometry.blocks), geometry.threads, addresses,
                                  geometry.shared_memory, cudaStream_t(device.stream));
  if (status == cudaErrorCooperativeLaunchTooLarge) {
    cudaGetLastError();
    return false;
  }
  check(status);
  return true;
}

// Naming a least number of blocks stops ptxas from saving registers by issuing loads late.
template <class Op>
__global__ void __launch_bounds__(256, 2) elementwise(const Op op, int64_t total, unsigned columns) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= total) return;
  int64_t row = total >> 32 ? i / columns : unsigned(i) / columns;
  op(row, int(i - row * columns));
}

// One thread for each call of an operator's `op(row, column)`.
template <class Op>
void launch_elementwise(Device& device, const Op& op, int threads = 256) {
  int64_t total = op.rows() * op.columns();
  launch(device, elementwise<Op>, {ceil_div(total, threads), threads}, op, total, op.columns());
}

}  // namespace pcdet::cuda

#define PCDET_ELEMENTWISE(Op, ...)                 \
  template <>                                      \
  void run(Device& device, const Op& op) {         \
    launch_elementwise(device, op, ##__VA_ARGS__); \
  }
