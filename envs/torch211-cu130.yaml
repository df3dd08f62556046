# CUDA 13, on the official cu130 wheels. The rollback for Blackwell (RTX 50, B200).
torch: "2.11.0"
cuda: "13.0"
gcc: "14"
python: "3.12"
glibc: "2.28"
torch_archs: ["7.5", "8.0", "8.6", "9.0", "10.0", "12.0"]
library_archs:  # the lowest cubin of each major version
  cudnn: 7.5 8.0 9.0 10.0 12.0
  cublas: 7.5 8.0 9.0 10.0 12.0
  curand: 7.5 8.0 9.0 10.0 12.0
  cusolver: 7.5 8.0 9.0 10.0 12.0
  cusparse: 7.5 8.0 9.0 10.0 12.0
  nccl: 7.5 8.0 9.0 10.0 12.0
recipes: [nvshmem, pytorch-2.11, torchvision-0.26, ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - kornia <0.8  # 0.8 needs a kornia-rs that does not solve here, which only pip check notices
  - libcudnn 9.19.*  # the one that torch was released with
  - libcublas-dev  # torch's CUDA headers include these three
  - libcusolver-dev
  - libcusparse-dev
