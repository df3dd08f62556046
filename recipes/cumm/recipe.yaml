context:
  version: "0.7.11"
  flavour: ${{ "cpu" if cuda == "none" else "cuda" ~ (cuda | replace(".", "")) }}

package:
  name: cumm
  version: ${{ version }}

source:
  # Only the generator sources are used: the wheel's binaries are deleted.
  - path: ${{ sources }}/cumm-${{ version }}-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl

build:
  string: ${{ flavour }}_py${{ python | replace(".", "") }}_${{ build_key }}_0
  script:
    env:
      TARGET_CUDA: ${{ cuda }}
    content:
      - source "$RECIPE_DIR/../_common/wheel.sh"
      - unpack_wheel
      - cp "$RECIPE_DIR/cuda_files.py" tree/cumm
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
    - numpy
    - pccm
    - pip
    - pybind11
    - python
    - wheel
    - if: cuda != "none"
      then:
        - ${{ cccl }}
        - ${{ cudart_dev }}
        - ${{ curand_dev }}
        - ${{ nvrtc_dev }}
  run:
    - fire
    - numpy
    - pccm >=0.4.15
    - pybind11 >=2.6.0
    - python
    - sympy
    # NVRTC needs the runtime's headers; the others serve code that includes cumm's headers.
    - if: cuda != "none"
      then:
        - ${{ cccl }}
        - ${{ crt_dev }}
        - ${{ cudart_dev }}
        - ${{ curand_dev }}
        - ${{ nvrtc_dev }}
  ignore_run_exports:
    by_name: [libcurand, numpy]  # neither is linked

tests:
  - script:
      - pip check
      - python tests/tensors.py ${{ cuda }}
    files:
      recipe:
        - tests/
    requirements:
      run:
        - pip

about:
  homepage: https://github.com/FindDefinition/cumm
  summary: Tensors and generated GEMM kernels for spconv
  # The bundled third-party headers are installed as sources, each with its own notice.
  license: Apache-2.0 AND BSD-3-Clause AND BSL-1.0 AND MIT AND GPL-3.0-or-later WITH GCC-exception-3.1
  license_file: tree/cumm-${{ version }}.dist-info/LICENSE
