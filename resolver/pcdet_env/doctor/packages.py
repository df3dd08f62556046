"""Checks of torch, the GPU, spconv, the ops and KITTI evaluation."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from packaging.requirements import Requirement

from pcdet_env.base.invocation import COMMAND
from pcdet_env.check.probing import NOT_REACHED, Outcome
from pcdet_env.check.training import TORCH_STEPS, is_known_fft_fault
from pcdet_env.doctor.finding import Finding, Status, from_failure, of_kind, ok, skipped
from pcdet_env.doctor.installation import Installed
from pcdet_env.doctor.observations import Observations
from pcdet_env.failures.kinds import kind
from pcdet_env.model.machine import Gpu
from pcdet_env.model.version import Version
from pcdet_env.workspace.integrity import condition_of
from pcdet_env.workspace.record import RECORD

_REINSTALL = f"Reinstall it, or use an environment from `{COMMAND} build-all`."
_INSTALL = (
    f"Install it, or use an environment from `{COMMAND} build-all` (`pixi run -e ENV doctor` checks one)."
)
_SEE_IMPORT = "Do or install what the message names. `python -c 'import pcdet.models'` shows the traceback."
_OVERWRITTEN = ("spconv-wrong-variant", "spconv-cumm-mismatch", "spconv-numpy2-fpe", "numpy-abi-mismatch")
_NEEDS_TORCH = "needs a working torch"


def torch(observed: Observations) -> Iterator[Finding]:
    if "torch" not in observed.installation.folders:
        yield Finding("torch", Status.FAULT, "not installed", fix=_INSTALL)
    elif not observed.torch:
        yield from_failure("torch", observed.step("torch"), _REINSTALL)
    else:
        build = f"CUDA {observed.torch['cuda']}" if observed.torch["cuda"] else "no CUDA"
        yield ok("torch", f"{observed.torch['version']}, {build}, C++11 ABI {observed.torch['cxx11_abi']:d}")
        numpy = observed.step("numpy")
        yield (
            ok("numpy", numpy.facts["version"]) if numpy.passed else from_failure("numpy", numpy, _REINSTALL)
        )


def gpu(observed: Observations) -> Iterator[Finding]:
    machine, visible = observed.machine, observed.interpreter.variables.get("CUDA_VISIBLE_DEVICES")
    if machine.fault:
        yield Finding("GPU", Status.FAULT, "the driver does not answer", fix=machine.fault)
    elif not observed.torch:
        yield skipped("GPU", f"{machine}; using it {_NEEDS_TORCH}")
    elif not observed.torch["cuda"]:
        if machine.gpus and not observed.installation.is_ours:
            yield of_kind("GPU", "torch-cpu-only", f"this torch cannot use {machine.gpus[0]}")
        else:
            yield skipped("GPU", "this is a CPU environment")
    elif not machine.is_local:
        yield skipped("GPU", f"{machine} is only described, so nothing was run on it")
    elif observed.step("gpu").passed:
        yield ok("GPU", f"{', '.join(map(str, observed.gpus))}, driver {machine.driver}")
        for run in observed.card_runs:
            if run.unavailable:
                yield Finding("GPU", Status.WARNING, str(run), fix="Run doctor again when a card is free.")
    elif not machine.gpus:
        fix = "To train, run on a machine with an NVIDIA GPU, and start containers with --gpus all."
        yield Finding("GPU", Status.WARNING, " ".join(("none was found.", *machine.notes)), fix=fix)
    else:
        fix = (
            "Check that this user and container may open /dev/nvidia*, and that no stub libcuda comes first."
        )
        if visible is not None:
            fix = f"CUDA_VISIBLE_DEVICES is {visible!r}: unset it, or name a card that exists."
        yield from_failure("GPU", observed.step("gpu"), fix)


def training(observed: Observations) -> Iterator[Finding]:
    """torch's own part of a training step."""
    if not observed.torch:
        return
    places: list[tuple[Gpu | None, Mapping[str, Outcome]]] = [
        (run.gpu, run.outcomes) for run in observed.card_runs if not run.unavailable
    ]
    for card, outcomes in places or [(None, observed.outcomes)]:
        place = card or "the CPU"
        step = next((step for step in TORCH_STEPS if not outcomes.get(step, NOT_REACHED).passed), None)
        if step is None:
            yield ok("training", f"convolutions, matrix products and FFTs give known answers on {place}")
        elif card and is_known_fft_fault(step, card.arch, observed.torch_cuda):
            fix = "OpenPCDet does not use it. If your code does, take a torch for CUDA 11.8 or newer."
            yield Finding("training", Status.WARNING, f"torch.fft fails on {place}", fix=fix)
        else:
            found = from_failure("training", outcomes.get(step, NOT_REACHED), _REINSTALL)
            yield replace(found, detail=f"on {place}: {found.detail}")


def with_locked_packages(observed: Observations, findings: list[Finding]) -> list[Finding]:
    """In an environment built here, pip cannot bring back what it overwrote, and build-all can."""
    prefix = observed.installation.prefixes[0]
    if not (prefix / RECORD).is_file() or not (condition := condition_of(prefix)).record:
        return findings
    command = f"{COMMAND} build-all {condition.record.spec.name}"
    if condition.is_whole:
        fix = f"`{command} --reinstall` installs the locked packages afresh."
        state = ok("locked packages", "their files are as they were installed")
    else:
        fix = f"`{command}` puts the locked packages back."
        state = Finding("locked packages", Status.WARNING, condition.summary(), fix=fix)

    def repaired(finding: Finding) -> Finding:
        is_overwritten = finding.id in _OVERWRITTEN or finding.fix in (_REINSTALL, _INSTALL)
        return replace(finding, fix=fix) if is_overwritten else finding

    return [*map(repaired, findings), state]


def _variants(observed: Observations, family: str) -> list[Installed]:
    packages = observed.installation.packages
    named = (packages[name] for name in sorted(packages) if re.fullmatch(rf"{family}(-cu\d+)?", name))
    return [package for package in named if not package.is_stand_in]


def _listed(packages: list[Installed]) -> str:
    return ", ".join(f"{package.name} {package.version}" for package in packages)


def _pair_problem(spconv: Installed, cumm: Installed) -> str | None:
    for needed in map(Requirement, filter(lambda text: text.startswith("cumm"), spconv.files.requires or ())):
        if needed.name.replace("_", "-") != cumm.name or not needed.specifier.contains(cumm.version, True):
            return f"{_listed([spconv])} needs {needed}, and {_listed([cumm])} is installed"
    return None


def spconv(observed: Observations) -> Iterator[Finding]:
    spconvs, cumms = _variants(observed, "spconv"), _variants(observed, "cumm")
    installed = _listed([*spconvs, *cumms]) or str(observed.installation.folders.get("spconv"))
    loading, convolution = observed.step("spconv"), observed.step("sparse_convolution")
    numpy = (package := observed.installation.packages.get("numpy")) and Version.leading(package.version)
    if len(spconvs) > 1 or len(cumms) > 1:
        yield of_kind("spconv", "spconv-wrong-variant", f"several variants at once: {installed}")
    elif "spconv" not in observed.installation.folders:
        yield Finding("spconv", Status.FAULT, "not installed; every OpenPCDet model imports it", fix=_INSTALL)
    elif spconvs and cumms and (problem := _pair_problem(spconvs[0], cumms[0])):
        works = loading.passed and convolution.passed
        yield of_kind("spconv", "spconv-cumm-mismatch", problem, Status.WARNING if works else Status.FAULT)
    elif "Floating point exception" in (loading.error or "") and numpy and numpy.major >= 2:
        detail = f"SIGFPE on the first array: {installed}, numpy {numpy}"
        yield of_kind("spconv", "spconv-numpy2-fpe", detail)
    elif not loading.passed:
        yield from_failure("spconv", loading, _REINSTALL)
    elif loading.facts.get("is_1x"):
        yield ok("spconv", f"{installed} imports")
    elif not observed.torch:
        yield skipped("spconv", f"{installed} imports; a convolution {_NEEDS_TORCH}")
    elif loading.facts["cpu_only"] and observed.torch["cuda"]:
        status = Status.FAULT if observed.gpus else Status.WARNING
        yield of_kind(
            "spconv", "spconv-wrong-variant", f"{installed} has no CUDA code, and torch has", status
        )
    elif not convolution.passed:
        yield from_failure("spconv", convolution, _REINSTALL)
    else:
        yield ok("spconv", f"{installed}; a convolution runs on {convolution.facts['device']}")


def ops(observed: Observations) -> Iterator[Finding]:
    checkout, imported = observed.step("checkout").facts, observed.step("ops")
    if not checkout.get("found"):
        fix = (
            f"Run doctor in your OpenPCDet checkout. For an environment built here, `{COMMAND} attach PATH`."
        )
        yield Finding("ops", Status.WARNING, "this Python finds no `pcdet`", fix=fix)
    elif not observed.torch:
        yield skipped("ops", _NEEDS_TORCH)
    elif not imported.passed:
        yield from_failure("ops", imported, _SEE_IMPORT)
    else:
        where = f" for {checkout['folder']}" if checkout["folder"] else ""
        names, computed, device = (imported.facts[key] for key in ("imported", "computed", "device"))
        answers = f"; {len(computed)} give known answers on {device}" if computed else ""
        yield ok("ops", f"{len(names)} compiled modules import{where}{answers}")
        if models := observed.outcomes.get("models"):
            yield (
                ok("OpenPCDet", "pcdet.models imports")
                if models.passed
                else from_failure("OpenPCDet", models, _SEE_IMPORT)
            )


def kitti_evaluation(observed: Observations) -> Iterator[Finding]:
    check = "KITTI evaluation"
    real, stand_in = observed.outcomes.get("kitti_overlap"), observed.outcomes.get("numba_kernel")
    if not observed.torch:
        yield skipped(check, _NEEDS_TORCH)
    elif real and not all(observed.outcomes.get(step, real).passed for step in ("ops", "models")):
        yield skipped(check, "needs a checkout that imports")
    elif real and real.passed:
        yield ok(check, "the checkout's rotated overlap gives a known answer")
    elif not real and observed.installation.is_ours:
        yield skipped(check, "no checkout is attached; with one, no numba kernel is needed")
    elif not observed.torch["cuda"] and not real:
        yield skipped(check, "its kernel needs CUDA")
    elif stand_in and stand_in.passed:
        yield ok(check, f"numba {'runs' if stand_in.facts['ran'] else 'compiles'} a CUDA kernel")
    elif "numba" not in observed.installation.folders:
        yield Finding(check, Status.FAULT, "numba is not installed", fix="`pip install numba`.")
    else:
        failed = real or observed.step("numba_kernel")
        found = from_failure(check, failed, kind("numba-cuda-toolkit").fix)
        if "Segmentation fault" in found.detail:
            found = of_kind(check, "kitti-eval-segfault", found.detail)
        # Without a driver, numba may fail here and still work on the machine that has the GPU.
        is_doubtful = found.status is Status.FAULT and not real and not observed.step("gpu").passed
        yield replace(found, status=Status.WARNING) if is_doubtful else found
