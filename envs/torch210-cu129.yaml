# For Blackwell (RTX 50, B200).
torch: "2.10.0"
cuda: "12.9"
gcc: "14"
python: "3.13"
glibc: "2.28"
torch_archs: ["5.0", "6.0", "7.0", "7.5", "8.0", "8.6", "9.0", "10.0", "12.0+PTX"]
library_archs:  # the lowest cubin of each major version
  cudnn: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  cublas: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  curand: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  cusolver: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  cusparse: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  magma: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
  nccl: 5.0 6.0 7.0 8.0 9.0 10.0 12.0
recipes: [torchvision-0.25, ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - pytorch ==2.10.0 cuda129*
  - kornia
  - libcublas-dev  # torch's CUDA headers include these three
  - libcusolver-dev
  - libcusparse-dev
