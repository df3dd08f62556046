# The official cu130 wheel, made to run on conda-forge's CUDA libraries.
context:
  version: 2.11.0

package:
  name: pytorch
  version: ${{ version }}

source:
  - path: ${{ sources }}/torch-${{ version }}-cp312-cp312-manylinux_2_28_x86_64.whl
    file_name: torch.whl

build:
  string: cuda130_py312_${{ build_key }}_0
  script:
    # The environment has its own libgomp and ptxas.
    - bsdtar -xf torch.whl -C $SP_DIR --exclude torch/lib/libgomp.so.1 --exclude torch/bin/ptxas
    - cp $SP_DIR/torch-*.dist-info/licenses/{LICENSE,NOTICE} .
    - sed -i -E '/^Requires-Dist. (nvidia|cuda)-/d' $SP_DIR/torch-*.dist-info/METADATA
    - for file in $SP_DIR/torch/lib/*.so $SP_DIR/torch/bin/torch_shm_manager; do
    - patchelf --force-rpath --set-rpath '$ORIGIN/../lib:$ORIGIN/../../../..' $file
    - done
    # Left to rattler-build, this would start Python once for each file.
    - $PYTHON -m compileall -q --invalidation-mode checked-hash $SP_DIR/{torch,torchgen,functorch}
  python:
    entry_points:
      - torchrun = torch.distributed.run:main
  # The script has set the only paths that matter, and scanning 1.1 GB for others is slow.
  dynamic_linking:
    binary_relocation: false
  prefix_detection:
    ignore: ["**/*.so"]

requirements:
  build:
    - libarchive
    - patchelf
  host:
    - python 3.12.*
  run:
    - python
    - cuda-version >=13.0,<14
    - cuda-cudart
    - cuda-cupti
    - cuda-nvrtc
    - cusparselt
    - libcublas
    - libcudnn >=9.19,<10
    - libcufft
    - libcufile
    - libcurand
    - libcusolver
    - libcusparse
    - libgomp
    - libnvshmem3
    - libstdcxx
    - nccl >=2.28,<3
    - triton 3.6.0.*
    - filelock
    - fsspec
    - jinja2
    - networkx
    - numpy
    - setuptools <82
    - sympy >=1.13.3
    - typing_extensions >=4.10

tests:
  - script:
      interpreter: python
      content: |
        import ctypes, pathlib, torch
        assert torch.version.cuda == "13.0"
        assert torch.backends.cudnn.version() // 10000 == 9
        # torch opens this one only when a GPU needs it.
        ctypes.CDLL(pathlib.Path(torch.__file__).with_name("lib") / "libtorch_cuda_linalg.so")
        x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
        (x @ x).backward()
        assert x.grad.numpy().tolist() == [2, 4, 6]

about:
  summary: PyTorch, from its official CUDA 13.0 wheel
  license: BSD-3-Clause
  license_file: [LICENSE, NOTICE]
