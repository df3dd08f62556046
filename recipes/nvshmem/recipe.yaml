# torch 2.11 links it, and conda-forge's is for CUDA 12.
context:
  version: 3.4.5

package:
  name: libnvshmem3
  version: ${{ version }}

source:
  - path: ${{ sources }}/nvidia_nvshmem_cu13-${{ version }}-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl
    file_name: nvshmem.whl

build:
  string: cuda130_${{ build_key }}_0
  script:
    - mkdir -p $PREFIX/lib
    - bsdtar -xf nvshmem.whl -C $PREFIX/lib --strip-components 3 'nvidia/nvshmem/lib/*.so.*'
    - bsdtar -xOf nvshmem.whl '*/License.txt' > License.txt
  dynamic_linking:
    binary_relocation: false  # it finds its plugins beside itself

requirements:
  build:
    - libarchive
  run:
    - cuda-version >=13,<14
    - libstdcxx

tests:
  - script:
      interpreter: python
      content: |
        import ctypes
        major, minor, patch = version = [ctypes.c_int() for _ in range(3)]
        ctypes.CDLL("libnvshmem_host.so.3").nvshmemx_vendor_get_version_info(*map(ctypes.byref, version))
        assert (major.value, minor.value) == (3, 4)
    requirements:
      run: [python]

about:
  summary: The host library of NVSHMEM, from NVIDIA's wheel
  license: LicenseRef-NVIDIA-End-User-License-Agreement
  license_file: License.txt
