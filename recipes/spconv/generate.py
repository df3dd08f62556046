"""Write the sources and build.ninja of spconv.core_cc.

The units depend on neither the number of cores nor the Python version, so ccache can reuse them.
"""

import math
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cumm import dtypes
from kernel_families import Arch, Family, family, parse_archs
from merged_build import CUDA, PYTHON_FLAGS, Unit, generate, start, write_ninja
from spconv.core import ALL_IMPGEMM_PARAMS, ALL_NATIVE_PARAMS
from spconv_classes import bound_classes

PACKAGE = Path("tree/spconv").resolve()
HOST_LAUNCH = Path("host_launch")
TORCH_OPENMP = Path("torch_openmp.cc")
OPENMP = () if CUDA else ("-fopenmp",)  # as upstream: only a CPU build runs its operators in parallel

# The first row with a part of a source's path takes it. Code that loops over points on the CPU gets -O3;
# the rest only checks arguments and launches kernels. nvcc optimises kernels fully whatever -O says.
OTHER_UNITS = (
    ("sort.cu", ("_sort_1d_by_key",), ("-O1",)),
    ("indices.cu", (".cu",), ("-O1",)),
    ("boxes.cc", ("/BoxOps/",), ("-O2", "-Ideps/boost")),
    ("cpu_operators.cc", ("CPU/", "/pcc/", "/HashTable/"), ("-O3", *OPENMP)),
    ("host.cc", (".cc",), ("-O1", *OPENMP)),
)
QUICK_UNITS = ("cpu_operators.cc", "host.cc")


def family_of(kernel: Any) -> Family:
    is_conv = hasattr(kernel, "iter_algo")
    return family(kernel.algo.value, half_conv=is_conv and kernel.dtype_a == dtypes.float16)


def selectable(kernels: list[Any], archs: list[Arch]) -> list[Any]:
    return [kernel for kernel in kernels if not kernel.is_nvrtc and family_of(kernel).targets(archs)]


def kernel_units(kernels: list[Any], sources: list[Path], archs: list[Arch]) -> Iterator[Unit]:
    """Each family's kernels, dealt in turn to its units, and only for the GPUs that can select them."""
    # A kernel NAME is in src/cumm/OP/main/NAME/, and the constructor of its parameters in .../cpNAME/.
    files = defaultdict(list)
    for path in sources:
        if len(path.parts) > 5:
            files[path.parts[4].removeprefix("cp")].append(path)
    names = defaultdict(list)
    for kernel in kernels:
        names[family_of(kernel)].append(kernel.get_algo_name())
    for group, members in names.items():
        count = math.ceil(len(members) / group.per_unit)
        flags = ["-O1", *(arch.gencode for arch in group.targets(archs))]
        for index in range(count):
            paths = [path for name in sorted(members)[index::count] for path in files[name]]
            yield Unit(f"{group.name}_{index}.cu", paths, flags)


def dispatcher_unit(kernels: list[Any], sources: list[Path]) -> Unit:
    """The code that picks and launches a kernel. g++ compiles it against the kernels' declarations."""
    shutil.copytree(Path(__file__).parent / HOST_LAUNCH, HOST_LAUNCH, dirs_exist_ok=True)
    for kernel in kernels:
        name = kernel.get_algo_name()
        op, parameters = ("conv", "cp") if hasattr(kernel, "iter_algo") else ("gemm", "gp")
        header = HOST_LAUNCH / f"cumm/{op}/main/{name}/{op.title()}Kernel.h"
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(
            f"namespace cumm::{op}::main::{name} {{\n"
            f"struct {op.title()}Kernel;\n"
            f"void {op}_kernel({parameters}{name}::{op.title()}Params);\n"
            "}\n"
        )
    paths = [path for path in sources if path.parent.name.endswith("MainUnitTest")]
    return Unit("dispatch.cc", paths, ["-O1", f"-I{HOST_LAUNCH}"])


def other_units(sources: list[Path], archs: list[Arch]) -> Iterator[Unit]:
    for name, parts, flags in OTHER_UNITS:
        suffix = Path(name).suffix
        taken = [path for path in sources if path.suffix == suffix and any(p in str(path) for p in parts)]
        sources = [path for path in sources if path not in taken]
        if taken:
            gencodes = [arch.gencode for arch in archs] if suffix == ".cu" else []
            yield Unit(name, taken, [*flags, *gencodes])


def add_own_modules(archs: list[Arch]) -> Unit:
    """Copies our Python into the package. Returns the unit of the C++ that it calls."""
    recipe = Path(__file__).parent
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(recipe / "layers", PACKAGE / "pytorch/_layers", ignore=caches, dirs_exist_ok=True)
    shutil.copy(recipe / "voxelisers.py", PACKAGE / "_voxelisers.py")
    shutil.copytree(recipe / "csrc", "csrc", dirs_exist_ok=True)
    name = "sites.cu" if CUDA else "sites.cc"
    return Unit(name, [Path("csrc/sites.cc")], ["-O3", *(arch.gencode for arch in archs)])


def write_kernel_facts() -> None:
    """Fills the table that spares `import spconv` from running every kernel's generator."""
    from spconv import algocore

    for kernel in ALL_NATIVE_PARAMS:
        algocore.get_gemm_algo_desp_from_param(kernel)
    for kernel in ALL_IMPGEMM_PARAMS:
        algocore.get_conv_algo_desp_from_param(kernel)
    (PACKAGE / "_kernel_facts.py").write_text(f"KERNEL_FACTS = {algocore.KERNEL_FACTS!r}\n")


def main() -> None:
    archs = parse_archs(os.environ["TARGET_ARCHS"]) if CUDA else []
    start(";".join(map(str, archs)))
    classes = bound_classes(selectable(ALL_NATIVE_PARAMS, archs), selectable(ALL_IMPGEMM_PARAMS, archs))
    sources, bindings = generate(classes, PACKAGE)

    gemm_units = []
    if kernels := [kernel for cls in classes for kernel in getattr(cls, "all_kernels", [])]:
        gemm_units = [dispatcher_unit(kernels, sources), *kernel_units(kernels, sources, archs)]
    taken = {path for unit in gemm_units for path in unit.sources}
    units = [
        *other_units([path for path in sources if path not in taken], archs),
        # As one unit the bindings need over 2 GB.
        *(Unit(f"bindings_{i}.cc", bindings[i::2], ["-O1", *OPENMP, *PYTHON_FLAGS]) for i in range(2)),
        *gemm_units,
        add_own_modules(archs),
    ]
    if OPENMP:
        shutil.copy(Path(__file__).parent / TORCH_OPENMP, TORCH_OPENMP)
        units.append(Unit("openmp.cc", [TORCH_OPENMP], ["-O2"]))
    # The longest first, so that no core is left alone with one at the end.
    units.sort(key=lambda unit: (not unit.name.endswith(".cu"), unit.name in QUICK_UNITS))
    write_ninja(units, PACKAGE, ["-lcudart"] if CUDA else ["-ldl"])
    if CUDA:
        write_kernel_facts()


if __name__ == "__main__":
    main()
