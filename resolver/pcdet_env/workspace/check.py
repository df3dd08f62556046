"""The check that a new prefix must pass before it becomes the current one."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from pcdet_env.base.log import Log, StepFailed
from pcdet_env.check.probing import Outcome, Prober
from pcdet_env.choice.rules import libraries_without
from pcdet_env.model.arch import Arch, covers, format_archs, match_arch
from pcdet_env.model.binaries import device_code
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version
from pcdet_env.workspace.home import SETUP
from pcdet_env.workspace.record import Record

_WITH_KERNELS = ("spconv", "pcdet-ops")
# Our environments also compile extensions, and serve the ops without a checkout.
_MORE_IMPORTS = ("torch.utils.cpp_extension", "pcdet.ops.iou3d_nms.iou3d_nms_cuda")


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


def _library_problems(prefix: Path, record: Record) -> Iterator[str]:
    """A new lock may bring a cuDNN that has dropped a card, and a login node has no card to show that."""
    trusted = [arch for arch in record.archs if not libraries_without(record.spec, arch)]
    for library in dict.fromkeys(("cudnn", *record.spec.library_archs) if trusted else ()):
        files = {path.resolve() for path in prefix.glob(f"lib/lib{library}*.so*")}
        cubins = [arch for file in files for arch in device_code(file).cubins]
        if cubins and (missing := [arch.cubin for arch in trusted if not covers(cubins, arch)]):
            yield (
                f"lib{library} has no cubin for {format_archs(missing)}: lock an older one, "
                f"or correct library_archs in envs/{record.spec.name}.yaml"
            )


def _spec_problems(prefix: Path, spec: Spec, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    """Where the spec, by which the resolver chose, does not describe what was installed."""
    if "torch" not in outcomes:  # the workspace has a check of its own, which reports no facts
        return
    torch = outcomes["torch"].facts
    torch_cuda = Version.leading(torch["cuda"] or "")
    comparisons: list[tuple[str, object, object]] = [
        ("torch", Version.leading(torch["version"]), spec.torch),
        ("torch's CUDA", torch_cuda, spec.torch_cuda or spec.cuda),
    ]
    if spec.cuda and torch_cuda:
        nvcc = outcomes["nvcc"].facts
        comparisons += [
            ("the toolkit that torch finds", nvcc["home"], str(prefix)),
            ("nvcc", Version.leading(nvcc["release"]), spec.cuda),
            ("the major version of torch's CUDA", torch_cuda.major, spec.cuda.major),
        ]
        held = set(map(match_arch, (outcomes["torch_archs"].facts["flags"] or "").split()))
        if missing := [arch.cubin for arch in spec.torch_archs if arch.cubin not in held]:
            yield f"torch lacks {format_archs(missing)}: correct torch_archs in envs/{spec.name}.yaml"
    for what, found, wanted in comparisons:
        if found != wanted:
            yield f"{what} is {found}, but should be {wanted}"


def check(root: Path, prefix: Path, record: Record, machine: Machine, log: Log) -> str:
    """Raises StepFailed, or returns what it ran on: `checked on the CPU`."""
    from pcdet_env.check.training import OPENPCDET_IMPORTS, SECONDS, check_python

    spec, what = record.spec, f"The check of {record.spec.name}"

    def refuse(problems: list[str]) -> None:
        if problems:
            log.write("\n".join(problems))
            raise StepFailed(f"{what} failed: {'; '.join(problems)}.")

    refuse([*_arch_problems(prefix, record), *_library_problems(prefix, record)])
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    python = activated(prefix, "python", "-I")
    log.run(what, [*python, "-m", "pip", "check"], env, prefix)
    prober = Prober(python, env, prefix, SECONDS, root / "envs" / "check.py", spec.name)
    toolchain_steps = ("torch_archs", "nvcc") if spec.cuda else ()
    modules = (*OPENPCDET_IMPORTS, *_MORE_IMPORTS)
    passed = check_python(prober, machine, record.archs, log, modules, toolchain_steps)
    refuse(list(_spec_problems(prefix, spec, passed.on_cpu)))
    return passed.summary
