"""What lets one build serve as a conda package and as a wheel."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest
from elftools.elf.elffile import ELFFile

from pcdet_env.base import project
from pcdet_env.model.version import Version

RECIPES = project.root() / "recipes"
MODULES = ["cumm/core_cc*.so", "spconv/core_cc*.so", "pcdet_ops/_native*.so", "SharedArray*.so"]
# Within manylinux_2_28, by auditwheel's policy.
NEWEST_SYMBOLS = {"GLIBC": Version("2.28"), "GCC": Version("7.0.0")}
LIBRARIES = r"(lib(c|m|dl|rt|pthread|gcc_s|cudart|nvrtc)|ld-linux-x86-64)\.so\.[\d.]+"


@pytest.mark.parametrize("name", ["cpu", pytest.param("torch21-cu118", marks=pytest.mark.full)])
@pytest.mark.parametrize("module", MODULES)
def test_a_module_needs_only_what_manylinux_has_and_cuda(prefix_of, name, module):
    with next(prefix_of(name).glob(f"lib/python3.*/site-packages/{module}")).open("rb") as file:
        elf = ELFFile(file)
        needed = [tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")]
        versions = elf.get_section_by_name(".gnu.version_r").iter_versions()
        symbols = [each.name.split("_", 1) for _, wanted in versions for each in wanted if "_" in each.name]
    assert all(re.fullmatch(LIBRARIES, library) for library in needed), needed
    assert all(Version.parse(version) <= NEWEST_SYMBOLS[family] for family, version in symbols), symbols


def stand_in(compiler, path, source=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [compiler, "-xc", "-", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


def find_cuda(python, site, cuda, *other_sites):
    """Runs cumm's search as a cumm for that CUDA would, and prints the headers and the loaded libraries."""
    (site / "cumm").mkdir(parents=True)
    (site / "cumm/__init__.py").touch()
    (site / "cumm/constants.py").write_text(f"CUMM_CUDA_VERSION = {cuda!r}")
    shutil.copy(RECIPES / "cumm/cuda_files.py", site / "cumm")
    script = """
        from cumm import cuda_files
        cuda_files.load_libraries()
        print(*cuda_files.header_folders(), *open("/proc/self/maps"), sep="\\n")
    """
    variables = {"PYTHONPATH": os.pathsep.join(map(str, (site, *other_sites)))}
    command = [python, "-Bc", textwrap.dedent(script)]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("built_for", "installed", "cudart", "nvrtc"),
    [
        ("11.8", (11, 7), "cuda_runtime/lib/libcudart.so.11.0", "cuda_nvrtc/lib/libnvrtc.so.11.2"),
        ("12.1", (12, 8), "cuda_runtime/lib/libcudart.so.12", "cuda_nvrtc/lib/libnvrtc.so.12"),
        ("13.0", (13, 2), "cu13/lib/libcudart.so.13", "cu13/lib/libnvrtc.so.13"),
    ],
)
def test_cumm_takes_any_minor_version_from_wheels(cpu_python, tmp_path, built_for, installed, cudart, nvrtc):
    wheels = tmp_path / "another site é"
    cudart, nvrtc = wheels / "nvidia" / cudart, wheels / "nvidia" / nvrtc
    builtins = nvrtc.with_name("libnvrtc-builtins.so.{}.{}".format(*installed))
    version = "void nvrtcVersion(int *major, int *minor) {{ *major = {}; *minor = {}; }}".format(*installed)
    for library in (cudart, nvrtc, builtins):
        stand_in(cpu_python.with_name("gcc"), library, version)
    headers = cudart.parents[1] / "include"
    headers.mkdir()
    (headers / "cuda_fp16.h").touch()

    result = find_cuda(cpu_python, tmp_path / "site", built_for, wheels)
    assert result.stdout.startswith(f"{headers}\n"), result.stderr
    assert all(f"{library}\n" in result.stdout for library in (cudart, nvrtc, builtins))


def test_cumm_names_the_wheel_that_is_missing(cpu_python, tmp_path):
    result = find_cuda(cpu_python, tmp_path, "99.1")  # a version that no system has
    assert "built for CUDA 99.1" in result.stderr
    assert "pip install 'nvidia-cuda-runtime==99.1.*'" in result.stderr


@pytest.mark.parametrize(
    ("archs", "message"),
    [("", "set PCDET_OPS_ARCHS"), (" ; ", "is no GPU architecture"), ("sm_86", "nvcc is not on PATH")],
)
def test_the_wheel_of_the_ops_never_drops_cuda_unasked(cpu_python, tmp_path, archs, message):
    source = shutil.copytree(RECIPES / "pcdet-ops", tmp_path / "ops", ignore=shutil.ignore_patterns("build"))
    command = [cpu_python, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", source]
    variables = {"PATH": str(cpu_python.parent), "TORCH_CUDA_ARCH_LIST": archs}
    result = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr, result.stderr
