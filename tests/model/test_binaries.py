import re
import subprocess
import sys
from pathlib import Path

import pytest

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.binaries import DeviceCode, device_code, dynamic_strings, linkage


@pytest.fixture(scope="module")
def library(cpu_python, tmp_path_factory):
    path = tmp_path_factory.mktemp("binaries") / "small.so"
    source = """extern "C" { double cbrt(double); int absent(); __attribute__((weak)) int optional();
                double offered(double x) { return cbrt(x) + absent() + optional(); } }"""
    compiler = cpu_python.with_name("x86_64-conda-linux-gnu-g++")
    subprocess.run(
        [compiler, "-shared", "-fPIC", "-xc++", "-", "-o", path], input=source.encode(), check=True
    )
    return path


def test_linkage_tells_what_is_needed_from_what_is_offered(library):
    found = linkage(library)
    assert found.imports == {"absent", "cbrt"}
    assert "offered" in found.exports
    assert "libm.so.6" in found.needed
    assert b"absent\0" in dynamic_strings(library)


def test_a_binary_without_cuda_has_no_device_code():
    assert device_code(Path(sys.executable)) == DeviceCode((), ())


@pytest.mark.parametrize("read", [device_code, linkage, dynamic_strings])
@pytest.mark.parametrize("size", [0, 3, 64, 2000])
def test_a_truncated_library_is_a_clear_error(library, tmp_path, read, size):
    (tmp_path / "cut.so").write_bytes(library.read_bytes()[:size])
    with pytest.raises(UserError, match=r"cut\.so is damaged"):
        read(tmp_path / "cut.so")


@pytest.mark.full
@pytest.mark.parametrize("flags", [[], ["-Xfatbin=-compress-all"], ["-rdc=true"]])
def test_agrees_with_cuobjdump(run_in, tmp_path, flags):
    sources = [tmp_path / "a.cu", tmp_path / "b.cu"]
    for source in sources:
        source.write_text(f"__global__ void {source.stem}(int* out) {{ *out = 1; }}\n")
    archs = ["-gencode=arch=compute_61,code=sm_61", "-gencode=arch=compute_86,code=[sm_86,compute_86]"]
    path = tmp_path / "kernels.so"
    options = ["-shared", "-Xcompiler=-fPIC", "-cudart=shared", "-cudadevrt=none", *archs, *flags]
    built = run_in("torch21-cu118", "nvcc", *options, *sources, "-o", path)
    assert built.returncode == 0, built.stderr
    found = device_code(path)
    assert found.cubins == (Arch(6, 1), Arch(8, 6))
    # The linker keeps relocatable PTX apart, where the driver never looks.
    assert found.ptx == (() if "-rdc=true" in flags else (Arch(8, 6),))
    listing = run_in("torch21-cu118", "sh", "-c", 'cuobjdump -lelf -lptx "$0"', path)
    if listing.returncode == 127:
        pytest.skip("this toolkit has no cuobjdump")
    for suffix, held in (("cubin", found.cubins), ("ptx", found.ptx)):
        assert set(held) == {Arch.parse(arch) for arch in re.findall(rf"sm_(\d+)\.{suffix}", listing.stdout)}
