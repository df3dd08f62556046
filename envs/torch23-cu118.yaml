# For Hopper where CUDA 12 cannot run: driver 520, or glibc below 2.28.
# spconv and the ops get sm_90 cubins. torch runs from PTX: see `ptx_allowed` in pcdet_env/choice/cuda.yaml.
torch: "2.3.1"
cuda: "11.8"
gcc: "11"
python: "3.11"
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
recipes: [cuda-nvcc, triton-2.3, ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - pytorch ==2.3.1 cuda118*
  - torchvision ==0.18.1 cpu_py311*  # the official wheel is for CUDA 12 and has the other C++ ABI
  - kornia <0.8  # 0.8 needs a kornia-rs that does not solve here, which only pip check notices
