"""Checks that an extension could be built in this shell."""

from collections.abc import Iterator
from pathlib import Path

from pcdet_env.doctor.finding import Finding, Status, from_failure, of_kind, ok, skipped
from pcdet_env.doctor.observations import Observations
from pcdet_env.model.version import Version

# The oldest gcc from each torch on. Source: the #error in torch's c10/util/C++17.h.
_MIN_GCC = {Version("0"): 5, Version("2.1"): 7, Version("2.2"): 9}
_USE_OURS = "build inside `pixi shell -e ENV`, which has a matching toolchain."


def nvcc_release(observed: Observations) -> Version | None:
    return Version.leading(observed.step("nvcc").facts.get("release", ""))


def gcc(observed: Observations) -> Iterator[Finding]:
    if not observed.torch:
        yield skipped("gcc", "needs a working torch")
        return
    if not (step := observed.step("build_tools")).passed:
        yield from_failure("gcc", step, f"Install setuptools and check CXX, or {_USE_OURS}")
        return
    compiler, version, variables = (
        step.facts["cxx"],
        step.facts["cxx_version"],
        observed.interpreter.variables,
    )
    torch = Version.leading(observed.torch["version"]) or min(_MIN_GCC)
    oldest = max(gcc for first, gcc in _MIN_GCC.items() if torch >= first)
    if not version:
        status = Status.FAULT if variables.get("CXX") else Status.WARNING
        yield Finding(
            "gcc", status, f"{compiler} was not found", fix=f"To compile, install g++ or {_USE_OURS}"
        )
    elif (release := Version.leading(version)) and release.major < oldest:
        yield of_kind("gcc", "gcc-too-old", f"{compiler} is {version}, and this torch needs {oldest}")
    else:
        yield ok("gcc", f"{version} ({compiler})")
    if step.facts["ninja_edited"]:
        yield of_kind("gcc", "ninja-version-hack", "torch.utils.cpp_extension runs `ninja --version`")
    wrong = f"_GLIBCXX_USE_CXX11_ABI={not observed.torch['cxx11_abi']:d}"
    for name in ("CXXFLAGS", "CFLAGS", "CPPFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        if wrong in variables.get(name, ""):
            yield of_kind("gcc", "cxx11-abi-mismatch", f"{name} forces {wrong}, which is not torch's")


def nvcc(observed: Observations) -> Iterator[Finding]:
    tools, cuda, release = observed.step("build_tools"), observed.torch_cuda, nvcc_release(observed)
    home = tools.facts.get("cuda_home")
    if not cuda or not tools.passed:
        yield skipped("nvcc", "needs a working torch with CUDA")
    elif not home or not Path(home, "bin", "nvcc").is_file():
        # Running needs no nvcc, so only a wrong setting is a fault.
        if name := next(filter(observed.interpreter.variables.get, ("CUDA_HOME", "CUDA_PATH")), None):
            yield of_kind("nvcc", "cuda-toolkit-not-found", f"{name} is {home!r}, which has no bin/nvcc")
        else:
            yield of_kind(
                "nvcc", "cuda-toolkit-not-found", "none was found: nothing can be compiled", Status.WARNING
            )
    elif not release:
        yield from_failure("nvcc", observed.step("nvcc"), f"Reinstall the toolkit, or {_USE_OURS}")
    elif release.major != cuda.major:
        yield of_kind(
            "nvcc", "nvcc-torch-cuda-mismatch", f"{home}/bin/nvcc is {release}, and torch has {cuda}"
        )
    elif not (kernel := observed.step("compile_kernel")).passed:
        yield from_failure("nvcc", kernel, f"Check CC, CUDA_HOME and TORCH_CUDA_ARCH_LIST, or {_USE_OURS}")
    else:
        yield ok("nvcc", f"{release} ({home}) compiles a kernel")
        if not observed.step("arch_flags").passed:
            yield of_kind("nvcc", "no-gpu-at-build", "TORCH_CUDA_ARCH_LIST is not set", Status.WARNING)
