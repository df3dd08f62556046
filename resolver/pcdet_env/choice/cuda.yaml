# A new CUDA release is one more line under `toolkits`.

# The oldest driver that runs the cubins of any toolkit of that major version. WSL2 has Windows' driver.
# Source: "CUDA Toolkit and Minimum Required Driver Version for CUDA Minor Version Compatibility",
# in NVIDIA's CUDA release notes.
driver_floors:
  11: {linux: 450.80.02, windows: 452.39}
  12: {linux: 525.60.13, windows: 528.33}
  13: {linux: 580, windows: 580}

# driver: the branch that came with the toolkit, and the oldest that can compile its PTX (the same release notes).
# max_gcc: the newest that nvcc's crt/host_config.h and conda-forge's package both accept.
# adds, drops: changes to `nvcc --list-gpu-code` since the line above.
toolkits:
  11.8: {driver: 520, max_gcc: 11, adds: 35 37 50 52 53 60 61 62 70 72 75 80 86 87 89 90}
  # nvcc accepts gcc 12 here, but then fails in the pybind11 that older torch bundles (pybind11 issue 4606).
  12.0: {driver: 525, max_gcc: 11, drops: 35 37}
  12.1: {driver: 530, max_gcc: 11}
  12.2: {driver: 535, max_gcc: 11}
  12.3: {driver: 545, max_gcc: 12}
  12.4: {driver: 550, max_gcc: 12}
  12.5: {driver: 555, max_gcc: 13}
  12.6: {driver: 560, max_gcc: 13}
  12.8: {driver: 570, max_gcc: 14, adds: 100 101 120}
  12.9: {driver: 575, max_gcc: 14, adds: 103 121}
  13.0: {driver: 580, max_gcc: 15, adds: 88 110, drops: 50 52 53 60 61 62 70 72 101}
  13.1: {driver: 590, max_gcc: 15}
  13.2: {driver: 595, max_gcc: 15}
  13.3: {driver: 610, max_gcc: 15}
  # From the nvcc on PyPI. 615 was released on the same day (JuliaPackaging/Yggdrasil pull request 14742).
  13.4: {driver: 615, max_gcc: 16, adds: 107}

# Each line holds from its arch up to the next line's. first_driver is the branch of the first toolkit that
# could target the generation, where that is above CUDA 11's floor. last_driver is from NVIDIA's legacy notices.
generations:
  2.0: {name: Fermi, last_driver: 390}
  3.0: {name: Kepler, last_driver: 470}
  5.0: {name: Maxwell, last_driver: 580}
  6.0: {name: Pascal, last_driver: 580}
  7.0: {name: Volta, last_driver: 580}
  7.5: {name: Turing}
  8.0: {name: Ampere}
  8.6: {name: Ampere, first_driver: 455}
  8.9: {name: Ada, first_driver: 520}
  9.0: {name: Hopper, first_driver: 520}
  10.0: {name: Blackwell, first_driver: 570}
  10.3: {name: Blackwell Ultra, first_driver: 575}
  12.0: {name: Blackwell, first_driver: 570}

# What the recipes can be built for.
oldest_arch: 3.7
recipes_accept: {torch: ">=2.1", cuda: ">=11.8,<14", python: ">=3.10,<3.15"}

# The one exception to "a cubin for every GPU". No torch for CUDA 11.8 on conda-forge or PyPI holds sm_90 cubins,
# so a set with this torch and CUDA leaves torch's PTX to the driver. It ranks below every one that has cubins.
ptx_allowed: {torch: 2.3, cuda: 11.8, archs: 9.0}

# For a spec without `library_archs`: the oldest cubin in cuDNN 8.9 and 9, which the channel's torch 2 loads.
oldest_in_cudnn: 5.0

# The first CUDA whose cuFFT works on an arch that older ones otherwise run on (pytorch issue 88038).
fft_works_from: {8.9: 11.8}

# The first torch whose torch.utils.cpp_extension accepts an arch in TORCH_CUDA_ARCH_LIST (`supported_arches` there).
torch_accepts_from: {8.9: 2.0, 9.0: 2.0, 10.0: 2.7, 10.3: 2.8, 12.0: 2.7, 12.1: 2.8}
