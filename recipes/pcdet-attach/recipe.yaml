package:
  name: pcdet-attach
  version: 0.1.0

source:
  - path: .
    use_gitignore: false
    filter:
      exclude: ["tests/**", "**/__pycache__/**"]

build:
  noarch: python
  string: ${{ build_key }}_0
  script: $PYTHON -m pip install . --no-deps --no-build-isolation --no-index

requirements:
  host:
    - python
    - pip
    - hatchling
  run:
    - python
    - pcdet-ops

tests:
  - script:
      - python tests/serves_a_checkout.py
    files:
      recipe:
        - tests/

about:
  summary: Runs an unedited OpenPCDet checkout on today's torch, numpy and spconv
  license: Apache-2.0
  license_file: LICENSE
