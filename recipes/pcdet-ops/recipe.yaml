context:
  version: "0.1.0"
  flavour: ${{ "cpu" if cuda == "none" else "cuda" ~ (cuda | replace(".", "")) }}

package:
  name: pcdet-ops
  version: ${{ version }}

source:
  - path: .
    use_gitignore: false
    filter:
      exclude: ["tests/**", "**/__pycache__/**", "**/*.so", "build/**"]

build:
  string: ${{ flavour }}_py${{ python | replace(".", "") }}_${{ build_key }}_0
  script:
    env:
      PCDET_OPS_ARCHS: ${{ cuda_archs }}
    content:
      - source "$RECIPE_DIR/../_common/compilers.sh"
      - $PYTHON -m pip install . --verbose --no-deps --no-build-isolation --no-index

requirements:
  build:
    - gxx_linux-64
    - ninja
    - ccache
    - if: cuda != "none"
      then: cuda-nvcc
  host:
    - python
    - pip
    - hatchling
    - if: cuda != "none"
      then: ${{ cudart_dev }}
  run:
    - python
    - if: cuda != "none"
      then: ${{ cudart }}

tests:
  - script:
      - python known_answers.py
    files:
      recipe: [known_answers.py]
    requirements:
      run: [pytorch, numpy]

about:
  summary: Fast point-cloud and box operators that stand in for OpenPCDet's compiled modules
  license: Apache-2.0
  license_file: LICENSE
