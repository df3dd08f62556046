"""When nothing fits: the smallest changes that would help. Each is tried before it is offered."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pcdet_env.base.invocation import COMMAND
from pcdet_env.choice import facts
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.rules import driver_needed, fits, runs_from_ptx
from pcdet_env.choice.target import Target, target_of
from pcdet_env.model.machine import PLATFORM
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version


def _changed_system(spec: Spec, target: Target) -> list[str] | None:
    """The driver and glibc to install so that `spec` fits, or None if that is not enough."""
    machine, steps = target.machine, []
    lasts = [last for gpu in machine.gpus if (last := facts.generation(gpu.arch).last_driver)]
    if machine.glibc and not machine.glibc.reaches(spec.glibc):
        machine = replace(machine, glibc=spec.glibc)
        steps.append(f"use a system or container with glibc {spec.glibc} or newer")
    if machine.driver and not fits(spec, replace(target, machine=machine)):
        needed = driver_needed(spec, target)
        machine = replace(machine, driver=needed, driver_sees_gpus=False)
        limit = f", up to the {min(lasts)} branch" if lasts else ""
        steps.append(f"install {'Windows ' if machine.wsl else ''}driver {needed} or newer{limit}")
    return steps if fits(spec, replace(target, machine=machine)) else None


def _effort(steps: list[str], spec: Spec, target: Target) -> tuple[int, bool, Version]:
    return len(steps), runs_from_ptx(spec, target), driver_needed(spec, target)


def advice(ranked: Sequence[Spec], target: Target, constraints: Constraints) -> Iterator[str]:
    """`ranked` holds the CUDA environments, best first."""
    wanted = [spec for spec in ranked if not constraints.unmet_by(spec)]
    if other := next((spec for spec in ranked if fits(spec, target)), None):
        yield f"Without --torch, --cuda and --python, {other.name} would fit."
    changes = [(steps, spec) for spec in wanted if (steps := _changed_system(spec, target))]
    if changes:
        steps, spec = min(changes, key=lambda change: _effort(change[0], change[1], target))
        yield f"To get {spec.name}, {' and '.join(steps)}."
    if len({gpu.arch for gpu in target.machine.gpus}) > 1 and not constraints.archs:
        for gpu in {gpu.arch: gpu for gpu in target.machine.gpus}.values():
            alone = target_of(replace(target.machine, gpus=(gpu,)))
            if match := next((spec for spec in wanted if fits(spec, alone)), None):
                yield f"For {gpu} alone, {match.name} fits: give --gpu {gpu.arch}."
    if not (other or changes or target.machine.fault) and target.machine.platform == PLATFORM:
        yield f"The cpu environment needs no GPU: `{COMMAND} build-all cpu`."
