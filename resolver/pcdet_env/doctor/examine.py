"""Runs every check on one environment."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.doctor import compiled, interpreter, packages, report, surroundings, toolchain
from pcdet_env.doctor.finding import Status, ok
from pcdet_env.doctor.interpreter import Interpreter
from pcdet_env.doctor.observations import Observations, gather, survey
from pcdet_env.doctor.own_environment import with_install
from pcdet_env.machine.report import to_report
from pcdet_env.model.binaries import DeviceCode
from pcdet_env.model.machine import Machine
from pcdet_env.workspace.record import RECORD, read_record


def _has_torch(candidate: Interpreter, seconds: float) -> bool:
    try:
        return "torch" in survey(candidate, seconds)[0].folders
    except UserError:  # the system's `python` may be Python 2
        return False


def choose_interpreter(
    python: Path | None, root: Path | None, variables: Mapping[str, str], seconds: float
) -> tuple[Interpreter, list[str]]:
    """The interpreter, and what to say of the choice."""
    if python:
        return interpreter.named(python, variables), []
    active = interpreter.of_the_caller(variables)
    if active and (interpreter.is_in_an_environment(active) or _has_torch(active, seconds)):
        return active, []
    if built := interpreter.best_built(root, variables):
        return built[1], [
            f"No environment is active, so this is {built[0]}. `pixi run -e ENV doctor` names one."
        ]
    if active:
        return active, []
    raise UserError(f"There is no Python on PATH. Name one with --python, or run `{COMMAND} build-all`.")


def _setup(observed: Observations, binaries: Mapping[Path, DeviceCode]) -> dict[str, Mapping[str, object]]:
    """What --diff compares. Our prefix has a new name after each build, which is no change worth showing."""
    installation, variables = observed.installation, observed.interpreter.variables

    def portable(text: object) -> str:
        return str(text).replace(str(installation.prefixes[0]), "$PREFIX")

    versions = {
        "python": installation.version,
        "gcc": observed.step("build_tools").facts.get("cxx_version"),
        "nvcc": toolchain.nvcc_release(observed),
    }
    return {
        "tool": {name: str(version) for name, version in versions.items() if version},
        "torch": observed.torch,
        "package": {name: package.version for name, package in sorted(installation.packages.items())},
        "conda": installation.conda_packages(),
        "archs": {portable(path): compiled.describe(code) for path, code in binaries.items()},
        "variable": {name: portable(variables[name]) for name in report.VARIABLES if variables.get(name)},
    }


def _report(chosen: Interpreter, machine: Machine, root: Path | None, seconds: float) -> report.Report:
    observed = gather(chosen, machine, seconds)
    binaries = compiled.cuda_binaries(observed)
    findings = [
        ok("Python", f"{observed.installation.version} ({chosen.python})"),
        *packages.torch(observed),
        *packages.gpu(observed),
        *packages.training(observed),
        *compiled.driver(observed),
        *compiled.abi(observed),
        *packages.spconv(observed),
        *packages.ops(observed),
        *compiled.archs(observed, binaries),
        *toolchain.gcc(observed),
        *toolchain.nvcc(observed),
        *packages.kitti_evaluation(observed),
        *surroundings.library_path(observed),
        *surroundings.shadows(observed),
        *surroundings.disks(observed),
    ]
    findings = [with_install(observed, each) for each in packages.with_locked_packages(observed, findings)]
    if root and ((prefix := observed.installation.prefixes[-1]) / RECORD).is_file():
        findings += surroundings.pixi_additions(observed, root, read_record(prefix).spec.name)
    result = {
        "format": report.FORMAT,
        "python": str(chosen.python),
        "ok": all(finding.status is not Status.FAULT for finding in findings),
        "checks": [asdict(finding) | {"status": finding.status.value} for finding in findings],
        "machine": to_report(machine),
        "setup": _setup(observed, binaries),
    }
    cleaned: report.Report = report.without_secrets(result, chosen.variables)
    return cleaned


def examine(
    python: Path | None, machine: Machine, seconds: float, save: Path | None, diff: Path | None
) -> report.Report:
    """The report, which is also written to `save`, with what has changed since the one in `diff`."""
    # Both files first, so that a typing error costs no examination.
    before = diff and report.read(diff.expanduser())
    save = save and report.writable(save.expanduser())
    root = project.find_root()
    chosen, notes = choose_interpreter(python, root, os.environ, seconds)
    result = _report(chosen, machine, root, seconds) | {"notes": notes}
    if save:
        report.write(save, result)
    return result | {"changes": report.changes(before, result)} if before else result
