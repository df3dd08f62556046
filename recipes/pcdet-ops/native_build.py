"""Compiles `pcdet_ops._native` with ninja. The wheel's build hook and `pcdet-env develop` both use it.

    python native_build.py BUILD_FOLDER ARCHS

ARCHS is a list such as "7.5;8.0+PTX", or "none" for a build without CUDA.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "csrc"
CXX = os.environ.get("CXX") or "g++"
LIBRARY = "_native.abi3.so"
# libcudart is mostly loaded by torch already. If not, it is in NVIDIA's wheels or in the prefix's lib/.
INSTALLED_RPATH = "$ORIGIN/../nvidia/cu13/lib:$ORIGIN/../nvidia/cuda_runtime/lib:$ORIGIN/../../.."

# No fused multiply-add unless the source asks for one: the CPU and the GPU must round alike.
HOST_FLAGS = ["-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
COMMON_FLAGS = ["-std=c++17", "-O3", "-Icsrc"]
NVCC_FLAGS = ["-fmad=false", "-Wno-deprecated-gpu-targets", "-Xfatbin=-compress-all"]
PYTHON_FLAGS = ["-DPy_LIMITED_API=0x030A0000", "-isystem", "python"]
LINK_FLAGS = ["-s", "-pthread", "-Wl,--version-script=exports.map", "-Wl,--gc-sections"]
EXPORTS = "{ global: PyInit_*; local: *; };\n"  # so that a static libstdc++ and torch's never mix
USES_PYTHON = {"call.cpp", "module.cpp"}

RULES = """\
rule compile
  command = $compiler $flags -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
  description = $in
rule link
  command = $compiler -shared $in -o $out $flags
  description = $out
"""


def gencode_flags(archs: str) -> list[str]:
    """
    >>> gencode_flags("8.0+PTX")
    ['-gencode=arch=compute_80,code=sm_80', '-gencode=arch=compute_80,code=compute_80']
    >>> gencode_flags("sm_86, 120") == gencode_flags("8.6;12.0")
    True
    """
    flags = []
    for arch in re.findall(r"[^;,\s]+", archs) or [archs]:
        if not (match := re.fullmatch(r"(?:sm_?)?(\d+)\.?(\d)[af]?(\+PTX)?", arch, re.IGNORECASE)):
            raise SystemExit(f"'{arch}' is no GPU architecture. Give a list like '7.5;8.0+PTX', or 'none'.")
        number = match[1] + match[2]
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if match[3]:
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags


def _step(rule: str, output: str, inputs: list[str], compiler: list[str], flags: list[str]) -> str:
    def quoted(words: list[str]) -> str:
        return shlex.join(words).replace("$", "$$")

    return (
        f"build {output}: {rule} {' '.join(inputs)}\n"
        f"  compiler = {quoted(compiler)}\n"
        f"  flags = {quoted(flags)}\n"
    )


def ninja_file(archs: str, rpath: str) -> str:
    cache = ["ccache"] if shutil.which("ccache") else []
    gencode = [] if archs.strip().lower() == "none" else gencode_flags(archs)
    steps = {}
    if gencode:
        flags = [*COMMON_FLAGS, *NVCC_FLAGS, *gencode, "-Xcompiler=" + ",".join(HOST_FLAGS)]
        # By name where that finds the same compiler: a build folder's path would spoil ccache's hits.
        flags.append("-ccbin=" + (Path(CXX).name if shutil.which(Path(CXX).name) == CXX else CXX))
        for source in sorted(SOURCES.glob("cuda/*.cu")):
            steps[source] = ([*cache, "nvcc"], flags)
    for source in sorted(SOURCES.glob("*/*.cpp")):
        flags = [*COMMON_FLAGS, *HOST_FLAGS, "-pthread", "-Wall", *(["-DPCDET_WITH_CUDA"] if gencode else [])]
        steps[source] = ([*cache, CXX], flags + (PYTHON_FLAGS if source.name in USES_PYTHON else []))

    text, objects = RULES, []
    for source, (compiler, flags) in steps.items():
        objects.append(f"{source.name}.o")
        text += _step("compile", objects[-1], [str(source.relative_to(SOURCES.parent))], compiler, flags)
    link_flags = [*LINK_FLAGS, *_static_libstdcxx(), "-Xlinker", f"-rpath={rpath}"]
    if gencode:
        link_flags += [f"-L{folder}" for folder in _cudart_folders()] + ["-lcudart"]
    return text + _step("link", LIBRARY, objects, [CXX], link_flags)


def _static_libstdcxx() -> list[str]:
    """Meets manylinux_2_28 with any gcc. conda-forge's gcc has that library; Red Hat's often lacks it."""
    found = subprocess.check_output([CXX, "-print-file-name=libstdc++.a"], text=True)
    return ["-static-libstdc++"] if Path(found).is_absolute() else []


def _cudart_folders() -> list[Path]:
    if not (nvcc := shutil.which("nvcc")):
        raise SystemExit(
            "nvcc is not on PATH. Run `pcdet-env install`, which brings one, or set PCDET_OPS_ARCHS=none "
            "for a build without CUDA."
        )
    prefixes = [Path(sys.base_prefix), Path(nvcc).resolve().parents[1]]
    return [prefix / lib for prefix in prefixes for lib in ("lib", "targets/x86_64-linux/lib")]


def build(folder: Path, archs: str, rpath: str = INSTALLED_RPATH, verbose: bool = False) -> Path:
    """Recompiles what has changed since the last build in `folder`, and returns the library."""
    for tool in (CXX, "ninja"):
        if not shutil.which(tool):
            raise SystemExit(
                f"{tool} is not on PATH. Install it, or run `pcdet-env install`, which needs none."
            )
    folder.mkdir(parents=True, exist_ok=True)
    # Through these links no compiler command holds an absolute path, so ccache hits from any folder.
    for name, target in (("csrc", SOURCES), ("python", Path(sysconfig.get_path("include")))):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    (folder / "build.ninja").write_text(ninja_file(archs, rpath), encoding="utf-8")
    (folder / "exports.map").write_text(EXPORTS, encoding="utf-8")
    jobs = [f"-j{count}"] if (count := os.environ.get("MAX_JOBS")) else []
    if subprocess.run(["ninja", *jobs, *(["-v"] if verbose else [])], cwd=folder).returncode:
        raise SystemExit("pcdet-ops did not compile; the first error above names the place.")
    return folder / LIBRARY


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    build(Path(sys.argv[1]), sys.argv[2], rpath=f"{sys.base_prefix}/lib")
