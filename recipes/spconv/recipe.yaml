context:
  version: "2.3.8"
  flavour: ${{ "cpu" if cuda == "none" else "cuda" ~ (cuda | replace(".", "")) }}
  archs: ${{ "" if cuda == "none" else "_sm" ~ (cuda_archs | replace(".", "") | replace(";", "_") | replace("+PTX", "ptx")) }}

package:
  name: spconv
  version: ${{ version }}

source:
  # Only the generator sources are used: the wheel's binaries are deleted.
  - path: ${{ sources }}/spconv-${{ version }}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl

build:
  string: ${{ flavour }}${{ archs }}_py${{ python | replace(".", "") }}_${{ build_key }}_0
  script:
    env:
      TARGET_CUDA: ${{ cuda }}
      TARGET_ARCHS: ${{ cuda_archs }}
    content:
      - source "$RECIPE_DIR/../_common/wheel.sh"
      - unpack_wheel
      - generate_and_compile
      - install_wheel

requirements:
  build:
    - ccache
    - gxx_linux-64
    - ninja
    - patch
    - sysroot_linux-64
    - if: cuda != "none"
      then: cuda-nvcc
  host:
    - ccimport
    - cumm
    - libboost-headers
    - numpy
    - pccm
    - pip
    - pybind11
    - python
    - wheel
    - if: cuda != "none"
      then: ${{ cudart_dev }}
  run:
    - ccimport >=0.4.4
    # The two modules share C++ types, so they must come from one compiler and one pybind11.
    - ${{ pin_compatible("cumm", exact=True) }}
    - fire
    - numpy
    - pccm >=0.4.16
    - pybind11 >=2.6.0
    - python
  ignore_run_exports:
    by_name: [numpy]  # not linked

tests:
  - script:
      - pip check
      - python -c "import spconv.utils"  # without torch, whose libraries would hide a missing one
      - python tests/against_dense.py cpu
      - python tests/default_layers.py
      - python tests/threads.py
      - python tests/operators.py "${{ cuda_archs }}"
    files:
      recipe:
        - tests/
    requirements:
      run:
        - pip
        - pytorch

about:
  homepage: https://github.com/traveller59/spconv
  summary: Spatially sparse convolution
  license: Apache-2.0
  license_file: tree/spconv-${{ version }}.dist-info/LICENSE
