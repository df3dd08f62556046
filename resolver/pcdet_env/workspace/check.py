"""The check that a new prefix must pass before it becomes the current one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from pcdet_env.base.documents import plain
from pcdet_env.base.log import Log, StepFailed
from pcdet_env.model.arch import Arch, covers, format_archs
from pcdet_env.model.binaries import device_code
from pcdet_env.model.machine import Machine
from pcdet_env.workspace.home import SETUP
from pcdet_env.workspace.record import Record

_WITH_KERNELS = ("spconv", "pcdet-ops")


def activated(prefix: Path, *command: str | Path) -> list[str | Path]:
    return ["bash", "-c", '. "$0" && exec "$@"', prefix / SETUP / "env.sh", *command]


def _arch_problems(prefix: Path, record: Record) -> Iterator[str]:
    for package in record.packages:
        if package.name not in _WITH_KERNELS or not record.archs:
            continue
        files = json.loads((prefix / "conda-meta" / f"{package.stem}.json").read_bytes())["files"]
        codes = {file: device_code(prefix / file) for file in files if file.endswith(".so")}
        if not any(code.cubins for code in codes.values()):
            yield f"{package.name} holds no CUDA code"
        for file, code in codes.items():
            with_ptx = (Arch(arch.major, arch.minor, ptx=True) for arch in code.ptx if arch in code.cubins)
            held = {*code.cubins, *with_ptx}
            if code.cubins and (missing := [arch for arch in record.archs if arch not in held]):
                yield f"{file} lacks code for {format_archs(missing)}"


def check(root: Path, prefix: Path, record: Record, machine: Machine, log: Log) -> str:
    """Raises StepFailed, or returns what it ran on: `checked on the CPU`."""
    what = f"The check of {record.spec.name}"
    if problems := list(_arch_problems(prefix, record)):
        log.write("\n".join(problems))
        raise StepFailed(f"{what} failed: {'; '.join(problems)}.")
    here = machine.gpus if machine.is_local else ()
    capabilities = [gpu.arch for gpu in here if covers(record.archs, gpu.arch)]
    expected = json.dumps(plain(record.spec) | {"capabilities": plain(capabilities)})
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    log.run(what, activated(prefix, "python", "-I", "-m", "pip", "check"), env, prefix)
    result = log.run(what, activated(prefix, "python", "-I", root / "envs/check.py", expected), env, prefix)
    return next((line for line in result.output.splitlines() if line.startswith("checked on ")), "checked")
