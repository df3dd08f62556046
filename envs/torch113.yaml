# The rollback: the official cu117 wheels on the 11.8 toolkit.
torch: "1.13.1"
torch_cuda: "11.7"
cuda: "11.8"
gcc: "11"
python: "3.10"
glibc: "2.17"
torch_archs: ["3.7", "5.0", "6.0", "7.0", "7.5", "8.0", "8.6"]
library_archs:  # the lowest cubin of each major version
  cudnn: 5.0 6.0 7.0 8.0 9.0
  cublas: 3.5 5.0 6.0 7.0 8.0 9.0
# One toolchain gives both environments the same cumm, spconv and pcdet-ops files.
toolchain_from: torch21-cu118
recipes: [cuda-nvcc, pytorch-1.13, torchvision-0.14, ccimport, pccm, cumm, spconv, pcdet-ops, pcdet-attach, sharedarray, torch-scatter]
packages:
  - numpy <2  # torch 1.13 predates numpy 2
  - setuptools <70  # torch.utils.cpp_extension imports pkg_resources
  - kornia <0.8  # 0.8 solves, but its Python metadata demands torch 2
