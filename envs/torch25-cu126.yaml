# For Hopper (H100, H200).
torch: "2.5.1"
cuda: "12.6"
gcc: "13"
python: "3.11"
glibc: "2.28"
torch_archs: ["5.0", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9", "9.0+PTX"]
library_archs:  # the lowest cubin of each major version
  cudnn: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  cublas: 5.0 6.0 7.0 8.0 9.0
  curand: 5.0 6.0 7.0 8.0 9.0
  cusolver: 5.0 6.0 7.0 8.0 9.0
  cusparse: 5.0 6.0 7.0 8.0 9.0
  magma: 5.0 6.0 7.0 8.0 9.0
  nccl: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
recipes: [ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - pytorch ==2.5.1 cuda126*
  - torchvision ==0.20.1 cpu_py311*  # the official CUDA wheel has the other C++ ABI
  - kornia
  - libcublas-dev  # torch's CUDA headers include these three
  - libcusolver-dev
  - libcusparse-dev
