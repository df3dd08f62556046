# The official cu117 wheel, made to run on conda-forge's cudatoolkit and cudnn.
context:
  version: 1.13.1
  wheel: torch-${{ version }}-cp310-cp310-manylinux1_x86_64.whl

package:
  name: pytorch
  version: ${{ version }}

source:
  - path: ${{ sources }}/${{ wheel }}
    file_name: torch.whl

build:
  string: cuda117_py310_${{ build_key }}_0
  script:
    - bsdtar -xf torch.whl -C $SP_DIR
    - cp $SP_DIR/torch-*.dist-info/{LICENSE,NOTICE} .
    - sed -i '/^Requires-Dist. nvidia-/d' $SP_DIR/torch-*.dist-info/METADATA
    - for file in $SP_DIR/torch/lib/lib{torch,caffe2,shm}*.so $SP_DIR/torch/bin/torch_shm_manager; do
    - patchelf --force-rpath --set-rpath '$ORIGIN/../lib:$ORIGIN/../../../..' $file
    - done
    # Left to rattler-build, this would start Python once for each file.
    - $PYTHON -m compileall -q --invalidation-mode checked-hash $SP_DIR/{torch,torchgen,functorch}
  python:
    entry_points:
      - torchrun = torch.distributed.run:main
  # The script has set the only paths that matter, and scanning 1.9 GB for others is slow.
  dynamic_linking:
    binary_relocation: false
  prefix_detection:
    ignore: ["**/*.so"]

requirements:
  build:
    - libarchive
    - patchelf
  host:
    - python 3.10.*
  run:
    - python
    - cudatoolkit >=11.7,<12
    - cudnn 8.*
    - numpy <2
    - typing_extensions

tests:
  - script:
      interpreter: python
      content: |
        import torch
        assert torch.version.cuda == "11.7"
        assert torch.backends.cudnn.version() // 1000 == 8
        x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
        (x @ x).backward()
        assert x.grad.numpy().tolist() == [2, 4, 6]

about:
  summary: PyTorch, from its official CUDA 11.7 wheel
  license: BSD-3-Clause
  license_file: [LICENSE, NOTICE]
