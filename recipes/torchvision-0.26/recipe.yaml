# The official cu130 wheel, which goes with the official torch of pytorch-2.11.
context:
  version: 0.26.0

package:
  name: torchvision
  version: ${{ version }}

source:
  - path: ${{ sources }}/torchvision-${{ version }}-cp312-cp312-manylinux_2_28_x86_64.whl
    file_name: torchvision.whl

build:
  string: cuda130_py312_${{ build_key }}_0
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
    - python 3.12.*
  run:
    - python
    - pytorch 2.11.0.*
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
  summary: torchvision, from its official CUDA 13.0 wheel
  license: BSD-3-Clause
  license_file: LICENSE
