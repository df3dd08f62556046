# The default wherever it fits.
torch: "2.1.2"
cuda: "11.8"
gcc: "11"
python: "3.10"
glibc: "2.17"
torch_archs: ["3.5", "5.0", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9+PTX"]
library_archs:  # the lowest cubin of each major version
  cudnn: 5.0 6.0 7.0 8.0 9.0
  cublas: 3.5 5.0 6.0 7.0 8.0 9.0
  cufft: 3.5 5.0 6.0 7.0 8.0 9.0
  curand: 3.5 5.0 6.0 7.0 8.0 9.0
  cusolver: 3.5 5.0 6.0 7.0 8.0 9.0
  cusparse: 3.5 5.0 6.0 7.0 8.0 9.0
  magma: 5.0 6.0 7.0 8.0 9.0
  nccl: 3.5 5.0 6.0 7.0 8.0 9.0
recipes: [cuda-nvcc, triton-2.1, ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - pytorch ==2.1.2 cuda118*
  - torchvision * cuda118*
  - numpy <2  # torch 2.1 predates numpy 2
  - setuptools <70  # torch.utils.cpp_extension imports pkg_resources
  - kornia <0.8
