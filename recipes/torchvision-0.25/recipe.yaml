# The official cu128 wheel. It shares the C++ ABI and the CUDA major version of conda-forge's torch 2.10.
context:
  version: 0.25.0

package:
  name: torchvision
  version: ${{ version }}

source:
  - path: ${{ sources }}/torchvision-${{ version }}-cp313-cp313-manylinux_2_28_x86_64.whl
    file_name: torchvision.whl

build:
  string: cuda128_py313_${{ build_key }}_0
  script:
    - bsdtar -xf torchvision.whl -C $SP_DIR
    - cp $SP_DIR/torchvision-*.dist-info/LICENSE .
    # Left to rattler-build, this would start Python once for each file.
    - $PYTHON -m compileall -q --invalidation-mode checked-hash $SP_DIR/torchvision
  dynamic_linking:
    binary_relocation: false  # the wheel finds its own libraries, and torch's once torch is imported

requirements:
  build:
    - libarchive
  host:
    - python 3.13.*
  run:
    - python
    - pytorch 2.10.0.*
    - numpy
    - pillow

tests:
  - script:
      interpreter: python
      content: |
        import torch
        from torchvision.ops import nms
        boxes = torch.tensor([[0.0, 0, 1, 1], [3, 3, 5, 5], [3, 3, 5, 5.2]])
        assert nms(boxes, torch.tensor([0.2, 0.6, 0.7]), 0.5).tolist() == [2, 0]
        assert torch._C._dispatch_has_kernel_for_dispatch_key("torchvision::nms", "CUDA")

about:
  summary: torchvision, from its official CUDA 12.8 wheel
  license: BSD-3-Clause
  license_file: LICENSE
