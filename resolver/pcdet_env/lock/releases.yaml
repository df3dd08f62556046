# What each release of CUDA or torch needs. A rule holds where all of its `when` holds, in pip's syntax.
#
# variant: the package that plays each role in the recipes, which name it as ${{ ROLE }}.
# recipes, packages: what a set that has no file in envs/ yet must list.

# conda-forge has CUDA 11 as one package with no compiler and no headers. Our cuda-nvcc holds both.
- when: {cuda: "<12"}
  variant:
    cudart: cudatoolkit
    cudart_dev: cuda-nvcc 11.8.*
    nvrtc_dev: cuda-nvcc 11.8.*
    cccl: cuda-nvcc 11.8.*
    crt_dev: cuda-nvcc 11.8.*
    curand_dev: cuda-nvcc 11.8.*
  recipes: [cuda-nvcc]

- when: {cuda: ">=12"}
  variant:
    cudart: cuda-cudart
    cudart_dev: cuda-cudart-dev
    nvrtc_dev: cuda-nvrtc-dev
    cccl: cuda-cccl
    crt_dev: cuda-nvcc-dev_linux-64
    curand_dev: libcurand-dev
  packages: [libcublas-dev, libcusolver-dev, libcusparse-dev]  # torch's CUDA headers include these

# conda-forge's torch brings triton only from 2.5 on.
- when: {torch: "==2.1.*", cuda: "<12", python: "==3.10"}
  recipes: [triton-2.1]
- when: {torch: "==2.3.1", cuda: "<12", python: "==3.11"}
  recipes: [triton-2.3]

- when: {torch: "<2.2"}
  packages: [setuptools <70]  # torch.utils.cpp_extension imports pkg_resources

- packages: [kornia <0.8]  # 0.8 accepts a kornia-rs that its Python metadata, and so pip check, refuses
