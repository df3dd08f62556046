// An extension as they were written for torch 1.1.
#include <ATen/ATen.h>
#include <THC/THC.h>
#include <THC/THCAtomics.cuh>
#include <THC/THCDeviceUtils.cuh>
#include <torch/csrc/utils/pybind.h>

extern THCState *state;

template <typename T>
__global__ void add_to_itself(T *values, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) atomicAdd(values + i, values[i]);
}

int blocks(int count) { return THCCeilDiv(count, 256); }

void twice(at::Tensor x) {
  AT_CHECK(x.type().is_cuda(), "x must be on the GPU");
  void *scratch = THCudaMalloc(state, 16);
  cudaStream_t stream = THCState_getCurrentStream(state);
  AT_DISPATCH_FLOATING_TYPES(x.type(), "twice", ([&] {
    add_to_itself<<<blocks(x.numel()), 256, 0, stream>>>(x.data<scalar_t>(), x.numel());
  }));
  THCudaFree(state, scratch);
  THCudaCheck(cudaGetLastError());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("twice", &twice).def("blocks", &blocks); }
