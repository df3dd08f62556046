"""Checks of what the binaries hold: the torch that they were built for, and their archs."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.check.probing import Outcome
from pcdet_env.choice.facts import toolkits
from pcdet_env.doctor.extensions import Extension, torch_libraries, torch_version_in
from pcdet_env.doctor.finding import Finding, Status, from_failure, of_kind, ok, skipped
from pcdet_env.doctor.observations import Observations
from pcdet_env.failures.explain import explain_text
from pcdet_env.model.arch import covers
from pcdet_env.model.binaries import DeviceCode, device_code
from pcdet_env.model.machine import Gpu


def _against_torch(observed: Observations, extension: Extension) -> Finding | None:
    path, missing, built_for = extension.path, extension.missing, extension.built_for
    version = torch_version_in(observed.installation.folders["torch"])
    is_for_another = built_for is not None and built_for != version
    origin = f"torch {built_for}, not {version}" if is_for_another else f"another torch than {version}"
    if not missing:
        detail = f"{path} was built for {origin}. It links, but their types may differ."
        return of_kind("C++ ABI", "torch-abi-mismatch", detail, Status.WARNING) if is_for_another else None
    needs = f"it needs {missing[0]}" + (f" and {len(missing) - 1} more" if len(missing) > 1 else "")
    abi, own_abi = extension.cxx11_abi, observed.torch.get("cxx11_abi")
    if extension.only_strings_missing and abi != own_abi and not is_for_another:
        flags = f"_GLIBCXX_USE_CXX11_ABI={abi:d} and torch {version} with {not abi:d}"
        doubt = "" if built_for else " (a forced flag, or it was built for another torch)"
        return of_kind("C++ ABI", "cxx11-abi-mismatch", f"{path} was built with {flags}{doubt}: {needs}")
    return of_kind("C++ ABI", "torch-abi-mismatch", f"{path} was built for {origin}: {needs}")


def abi(observed: Observations) -> Iterator[Finding]:
    if "torch" not in observed.installation.folders:
        yield skipped("C++ ABI", "needs torch")
        return
    errors = observed.step("extensions").facts.get("errors", {})
    problems = []
    for extension in observed.extensions:
        error = errors.get(str(extension.path), "")
        if error is None:  # it loads, so a library that was not read defines the rest
            extension = replace(extension, missing=())
        if problem := _against_torch(observed, extension):
            problems.append(problem)
        # Errors of no known kind prove nothing: a package may load a module's neighbours before it.
        elif error and (causes := explain_text(error).causes):
            problems.append(of_kind("C++ ABI", causes[0].id, f"{extension.path} does not load: {error}"))
    if observed.torch and not (loading := observed.outcomes.get("extensions", Outcome())).passed:
        fix = "Import the compiled packages one at a time to find it, and rebuild that one."
        problems.append(from_failure("C++ ABI", loading, fix))
    yield from problems or [
        ok("C++ ABI", f"libraries that link torch: {len(observed.extensions)}, all fit it")
    ]


def cuda_binaries(observed: Observations) -> dict[Path, DeviceCode]:
    folders = observed.installation.folders
    paths = [
        *(torch_libraries(folders["torch"]) if "torch" in folders else ()),
        *(
            path
            for name in ("spconv", "cumm", "pcdet_ops")
            if name in folders
            for path in observed.installation.libraries_in(folders[name])
        ),
        *(extension.path for extension in observed.extensions),
    ]
    found = {}
    for path in paths:
        with suppress(UserError, OSError):  # its import has failed, and says more
            if (code := device_code(path)).cubins or code.ptx:
                found[path] = code
    return found


def describe(code: DeviceCode) -> str:
    return " ".join((*map(str, code.cubins), *(f"PTX {arch}" for arch in code.ptx)))


def _against_card(observed: Observations, path: Path, code: DeviceCode, gpu: Gpu) -> Finding | None:
    if covers(code.cubins, gpu.arch):
        return None
    held = f"{path} holds {describe(code)}"
    if not any(ptx <= gpu.arch for ptx in code.ptx):
        return of_kind("archs", "no-kernel-image", f"{held}: nothing that {gpu} runs")
    cuda, driver = observed.torch_cuda, observed.machine.driver
    toolkit = cuda and toolkits().get(cuda)
    if toolkit and driver and not driver.reaches(toolkit.ptx_driver):
        detail = f"{held}: {gpu} needs the PTX, and driver {driver} cannot compile CUDA {toolkit.version}'s"
        return of_kind("archs", "driver-too-old", detail)
    detail = f"{held}: for {gpu} the driver compiles the PTX, so the first run is slow"
    return Finding(
        "archs", Status.WARNING, detail, fix=f"Rebuild it for {gpu.arch}, as `{COMMAND} build-all` does."
    )


def archs(observed: Observations, binaries: dict[Path, DeviceCode]) -> Iterator[Finding]:
    if not binaries:
        yield skipped("archs", "no binary holds CUDA code")
    elif not observed.gpus:
        held = "; ".join(f"{path.name.partition('.')[0]} {describe(code)}" for path, code in binaries.items())
        yield skipped("archs", f"no GPU to compare with (name one with --gpu): {held}")
    else:
        pairs = ((path, code, gpu) for path, code in binaries.items() for gpu in observed.gpus)
        problems = list(filter(None, (_against_card(observed, *pair) for pair in pairs)))
        cards = ", ".join(sorted({gpu.arch.sm for gpu in observed.gpus}))
        yield from problems or [ok("archs", f"binaries with CUDA code: {len(binaries)}, all run on {cards}")]


def driver(observed: Observations) -> Iterator[Finding]:
    """By the table, which also serves a machine that is only described."""
    cuda, machine = observed.torch_cuda, observed.machine
    same_major = [toolkit for toolkit in toolkits().values() if cuda and toolkit.version.major == cuda.major]
    if same_major and machine.driver and not (machine.is_local and observed.step("gpu").passed):
        floor = same_major[0].driver_floor(machine.wsl)
        if not machine.driver.reaches(floor):
            yield of_kind(
                "driver", "driver-too-old", f"CUDA {cuda} needs {floor} or newer, not {machine.driver}"
            )
