# The compiler behind torch 2.3's torch.compile, from its official wheel. conda-forge lacks this release.
context:
  version: 2.3.1

package:
  name: triton
  version: ${{ version }}

source:
  - path: ${{ sources }}/triton-${{ version }}-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl
    file_name: triton.whl

build:
  string: py311_${{ build_key }}_0
  script: build.sh
  dynamic_linking:
    binary_relocation: false
  prefix_detection:
    ignore: ["**/*.so"]

requirements:
  build:
    - libarchive
    - patch
  host:
    - python 3.11.*
  run:
    - python
    - cuda-nvcc 11.8.*  # for ptxas
    - filelock
    - setuptools

tests:
  - script:
      - python tests/compile_kernel.py 86 90
    files:
      recipe: [tests/]
    requirements:
      run: [pytorch]

about:
  summary: Triton, made to assemble with CUDA 11.8
  license: MIT
  license_file: METADATA  # the wheel holds no licence text
