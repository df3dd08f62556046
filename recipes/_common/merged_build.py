"""Compile what pccm generates as a few large files, through ccache.

pccm writes one file for each function, and each parses the same headers again. A `Unit` includes many
of them. Every path on a command line is relative to the work folder, and only the bindings see
Python's headers, so ccache serves other build folders and other Python versions.
"""

import gc
import os
import shlex
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pybind11
from pccm.core import CodeGenerator
from pccm.middlewares.pybind import Pybind11SplitImpl

CUDA = "" if os.environ["TARGET_CUDA"] == "none" else os.environ["TARGET_CUDA"]
CXX = "x86_64-conda-linux-gnu-g++"
PREFIX = Path(os.environ["PREFIX"])
BUILD_PREFIX = Path(os.environ["BUILD_PREFIX"])
CUDA_HEADERS = "targets/x86_64-linux/include"

PYTHON_FLAGS = ("-isystem", "deps/pybind11", "-isystem", "deps/python")
_SHARED_FLAGS = ("-std=c++17", "-w", "-Iinclude", "-Ideps/cumm")
_HOST_FLAGS = ("-fPIC", "-fvisibility=hidden", "-fno-gnu-unique")
# With its own libstdc++, a module meets manylinux_2_28 whichever gcc built it.
_LINK_FLAGS = (
    "-static-libstdc++",
    f"-Wl,--version-script={Path(__file__).with_name('exports.map')}",
    "-Wl,--gc-sections",
    f"-L{PREFIX}/lib",
)


@dataclass(frozen=True)
class Unit:
    """One run of a compiler: nvcc if `name` ends in .cu, otherwise g++."""

    name: str
    sources: Sequence[Path]
    flags: Sequence[str]


def start(archs: str) -> None:
    """Prepare cumm's generators. Call this before making any of their classes."""
    import cumm.common

    os.environ["CUMM_CUDA_ARCH_LIST"] = archs
    # The generators look up CUDA's folders for compiler flags, which are chosen here instead.
    cumm.common._CACHED_CUDA_INCLUDE_LIB = ([], Path())
    gc.disable()  # they make millions of objects, and free few


def generate(classes: list[Any], package: Path) -> tuple[list[Path], list[Path]]:
    """Write the C++ of `classes` under include/ and src/. Returns their sources and their bindings'."""
    binder = Pybind11SplitImpl("core_cc", "core_cc", ".cc")
    generator = CodeGenerator([binder])
    graph = generator.build_graph(classes, package)
    generator.build_graph(binder.get_code_units(), package, run_middleware=False)

    def write(part: list[Any]) -> list[Path]:
        headers, sources, _ = generator.code_generation(part)
        generator.code_written("include", headers)
        return sorted(generator.code_written("src", sources))

    return write(graph), write(binder.get_code_units())


def write_ninja(units: Sequence[Unit], package: Path, link_flags: Iterable[str]) -> None:
    """Write build.ninja, which builds the package's core_cc. Ninja starts the units in the order given."""
    _link_header_folders()
    lines = [
        "rule compile",
        "  command = ccache $compiler -MD -MF $out.d -c $in -o $out",
        "  depfile = $out.d",
        "rule link",
        f"  command = {CXX} -shared -s $in -o $out " + shlex.join([*_LINK_FLAGS, *link_flags]),
    ]
    Path("units").mkdir(exist_ok=True)
    for unit in units:
        Path("units", unit.name).write_text("".join(f'#include "../{path}"\n' for path in unit.sources))
        lines += [f"build units/{unit.name}.o: compile units/{unit.name}", f"  compiler = {_compiler(unit)}"]
    module = package.relative_to(Path.cwd()) / f"core_cc{sysconfig.get_config_var('EXT_SUFFIX')}"
    lines.append(f"build {module}: link " + " ".join(f"units/{unit.name}.o" for unit in units))
    Path("build.ninja").write_text("\n".join(lines) + "\n")


def _compiler(unit: Unit) -> str:
    flags = [*unit.flags, *_SHARED_FLAGS]
    if CUDA:
        flags += ["-DTV_ENABLE_HARDWARE_ACC", "-Ideps/cuda", "-Ideps/nvcc"]
    if Path("deps/cuda/cccl").is_dir():  # where CUDA 13 keeps thrust, cub and libcu++
        flags += ["-Ideps/cuda/cccl"]
    if unit.name.endswith(".cu"):
        host_flags = ",".join(_HOST_FLAGS)
        return shlex.join(
            ["nvcc", "-ccbin", CXX, "--expt-relaxed-constexpr", "-Xcompiler", host_flags, *flags]
        )
    return shlex.join([CXX, "-pipe", *_HOST_FLAGS, *flags])


def _link_header_folders() -> None:
    """Give the header folders names that hold neither the build folder nor Python's version."""
    from cumm.constants import TENSORVIEW_INCLUDE_PATH

    folders = {
        "cumm": TENSORVIEW_INCLUDE_PATH,
        "python": sysconfig.get_path("include"),
        "pybind11": pybind11.get_include(),
        "boost/boost": PREFIX / "include/boost",
        "cuda": PREFIX / CUDA_HEADERS,
        "nvcc": BUILD_PREFIX / CUDA_HEADERS,
    }
    for name, folder in folders.items():
        link = Path("deps", name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
