# The official cu117 wheel, which pairs with pytorch-1.13.
context:
  version: 0.14.1
  wheel: torchvision-${{ version }}-cp310-cp310-manylinux1_x86_64.whl

package:
  name: torchvision
  version: ${{ version }}

source:
  - path: ${{ sources }}/${{ wheel }}
    file_name: torchvision.whl

build:
  string: cuda117_py310_${{ build_key }}_0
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
    - python 3.10.*
  run:
    - python
    - pytorch 1.13.1.*
    - numpy
    - pillow
    - requests
    - typing_extensions

tests:
  - script:
      interpreter: python
      content: |
        import torch
        from torchvision.ops import nms
        boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]])
        assert nms(boxes, torch.tensor([0.5, 0.9, 0.1]), 0.5).tolist() == [1, 2]

about:
  summary: torchvision, from its official CUDA 11.7 wheel
  license: BSD-3-Clause
  license_file: LICENSE
