"""What wheels are for: a Python, a torch's CUDA and GPUs. Refuses what they cannot serve, with the reason."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.choice import facts
from pcdet_env.choice.candidates import OLDEST_GLIBC
from pcdet_env.choice.constraints import parse_constraint
from pcdet_env.choice.rules import fits, machine_obstacles, runs_from_ptx
from pcdet_env.choice.target import Target, target_of
from pcdet_env.export.environment import Contents, Environment
from pcdet_env.export.packages import packages
from pcdet_env.model.arch import Arch, covers, distinct, format_archs
from pcdet_env.model.machine import PLATFORM, Machine
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.model.version import Version

_USUAL_GLIBC = Version("2.28")


@dataclass(frozen=True)
class Torch:
    version: Version | None
    """None for wheels that are made for any torch with that CUDA."""
    cuda: Version | None
    archs: tuple[Arch, ...] = ()
    """Empty where they are not known."""

    def __str__(self) -> str:
        name = f"torch {self.version}" if self.version else "torch"
        return f"{name} for CUDA {self.cuda}" if self.cuda else f"{name} for the CPU"


@dataclass(frozen=True)
class Goal:
    python: Version
    torch: Torch
    toolkits: tuple[Version | None, ...]
    """The CUDA releases that could compile for it, best first. None stands for no CUDA."""
    archs: tuple[Arch, ...]
    glibc: Version
    """The newest that the wheels may need."""
    is_guess: bool = False
    """No GPU was found or named, so the archs are the default ones."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        archs = f", archs {format_archs(self.archs)}" if self.archs else ""
        return f"Python {self.python}, {self.torch}{archs}"


def _require_served(python: Version, torch: Torch, machine: Machine) -> None:
    served = packages()
    oldest, newest = served.pythons
    if machine.platform != PLATFORM:
        raise UserError(f"The wheels are for {PLATFORM}, not {machine.platform}.")
    if machine.glibc and machine.glibc < OLDEST_GLIBC:
        raise UserError(f"The wheels need glibc {OLDEST_GLIBC} or newer, not {machine.glibc}.")
    if not oldest <= python <= newest:
        raise UserError(f"Python {python} is not supported. Take one from {oldest} to {newest}.")
    if torch.version and torch.version < served.oldest_torch:
        raise UserError(f"torch {torch.version} is too old. Take {served.oldest_torch} or newer.")
    last_major = max(facts.toolkits()).major
    if torch.cuda and not (served.oldest_cuda <= torch.cuda and torch.cuda.major <= last_major):
        raise UserError(
            f"{torch} is not supported. Take a torch for CUDA {served.oldest_cuda} to {last_major}.x."
        )


def _toolkits(cuda: Version) -> list[Version]:
    """torch's own; then older ones, whose code its runtime can always load; then newer ones, as for 11.7."""
    same_major = sorted(version for version in facts.toolkits() if version.major == cuda.major)
    older = [version for version in same_major if version <= cuda]
    return [*reversed(older), *same_major[len(older) :]]


def _has_ptx_for(torch: Torch, gpu: Arch) -> bool:
    return any(arch.ptx and arch.cubin <= gpu for arch in torch.archs)


def _obstacles(torch: Torch, cuda: Version, target: Target) -> Iterator[str]:
    toolkit, machine = facts.toolkit(_toolkits(cuda)[0]), target.machine
    for arch in sorted({arch.cubin for arch in (*target.archs, *(gpu.arch for gpu in machine.gpus))}):
        card = next((str(gpu) for gpu in machine.gpus if gpu.arch == arch), arch.sm)
        if torch.archs and not covers(torch.archs, arch) and not _has_ptx_for(torch, arch):
            yield f"{torch} has no code for {card}."
        elif arch < facts.oldest_arch() or not covers(toolkit.targets, arch):
            yield f"CUDA {cuda}, which this torch is for, cannot compile for {card}."
    floor = toolkit.driver_floor(machine.wsl)
    if machine.driver and not machine.driver.reaches(floor):
        yield f"{torch} needs driver {floor} or newer, not {machine.driver}."


def _torch_to_take(cuda: Version, target: Target) -> str:
    """That of the locked environment with the nearest CUDA, since only those have had their archs read."""
    fitting = [spec for spec in Specs(project.envs_folder()).values() if fits(spec, target)]
    with_cubins = [spec for spec in fitting if not runs_from_ptx(spec, target)]
    if not fitting:
        return "No torch that pcdet-env knows fits this machine."
    newest_first = sorted(with_cubins or fitting, key=lambda spec: spec.torch, reverse=True)
    spec = min(newest_first, key=lambda spec: abs(int((spec.cuda or cuda).tag) - int(cuda.tag)))
    return (
        f"Take torch {spec.torch} for CUDA {spec.torch_cuda or spec.cuda}, which {spec.name} has, then rerun."
    )


def _compiled_as(arch: Arch, toolkit: facts.Toolkit) -> Arch:
    """A card that is newer than the toolkit runs the code for an older one of its generation."""
    nearest = max(target for target in toolkit.targets if target.runs_on(arch))
    return Arch(nearest.major, nearest.minor, arch.ptx)


def goal_for(python: Version, torch: Torch, machine: Machine, archs: tuple[Arch, ...]) -> Goal:
    _require_served(python, torch, machine)
    glibc = _USUAL_GLIBC if not machine.glibc or machine.glibc >= _USUAL_GLIBC else OLDEST_GLIBC
    if not torch.cuda:
        unused = "This torch has no CUDA, so nothing is built for a GPU."
        return Goal(python, torch, (None,), (), glibc, notes=(unused,) if archs or machine.gpus else ())
    target = target_of(machine, archs)
    if problems := list(machine_obstacles(target)):
        raise UserError(" ".join(problems))
    if problems := list(_obstacles(torch, torch.cuda, target)):
        raise UserError(" ".join([*problems, _torch_to_take(torch.cuda, target)]))
    toolkits = [facts.toolkit(version) for version in _toolkits(torch.cuda)]
    archs = tuple(dict.fromkeys(_compiled_as(arch, toolkits[0]) for arch in target.archs))
    able = tuple(each.version for each in toolkits if all(arch.cubin in each.targets for arch in archs))
    goal = Goal(python, torch, able, archs, glibc, target.is_guess, target.notes)
    cubins = [arch for arch in torch.archs if not arch.ptx]
    if cubins and (from_ptx := [arch.sm for arch in archs if not covers(cubins, arch)]):
        slow = f"{torch} has no cubin for {from_ptx[0]}, so the driver compiles its PTX at first use."
        return replace(goal, notes=(*goal.notes, slow))
    return goal


def keeping_archs(goal: Goal, held: tuple[Arch, ...], machine: Machine) -> Goal:
    """Nodes share environments, so a rerun on one must not take away the code for another's GPU."""
    new = () if goal.is_guess else tuple(arch for arch in goal.archs if not covers(held, arch))
    if not held or not goal.archs or distinct((*held, *new)) == goal.archs:
        return goal
    try:
        widened = goal_for(goal.python, goal.torch, machine, distinct((*held, *new)))
    except UserError:  # torch has since been changed for one that lacks them
        return goal
    note = f"The archs of the last install, {format_archs(held)}, stay. Give --arch to drop one."
    return replace(widened, notes=(note, *widened.notes))


def goal_of(environment: Environment, contents: Contents, machine: Machine, archs: tuple[Arch, ...]) -> Goal:
    if environment.kind != "CPython":
        raise UserError(f"{environment.python} is {environment.kind}. Take the ordinary CPython.")
    torch = Torch(contents.torch, contents.cuda, contents.torch_archs)
    return goal_for(environment.version, torch, machine, archs)


def exact_version(what: str, text: str) -> Version:
    """As for `resolve`, cu118 and py311 count too; so does the 2.1.2+cu118 that torch prints."""
    specifier = parse_constraint(what, text.partition("+")[0]).specifier
    if not (found := re.fullmatch(r"==(\d+\.[\d.]+)\.\*", specifier)):
        raise UserError(f"--{what} {text[:60]!r} must be one release with its minor number, not a range.")
    return Version(found[1])


def _cuda_named(text: str) -> Version | None:
    return None if text.strip().lower() in ("none", "cpu") else exact_version("cuda", text)


def _locked_with(torch: Version | None) -> Spec:
    for spec in Specs(project.envs_folder()).values():
        if torch and spec.cuda and spec.torch.series == torch.series:
            return spec
    raise UserError("Give both --python and --cuda, such as --python 3.12 --cuda 13.0 (or --cuda none).")


def goal_of_versions(
    python: str | None, torch: str | None, cuda: str | None, machine: Machine, archs: tuple[Arch, ...]
) -> Goal:
    """A version that is left out is that of the locked environment with that torch."""
    release = exact_version("torch", torch) if torch else None
    series = exact_version("python", python) if python else _locked_with(release).python
    if cuda := cuda or (torch or "").partition("+")[2]:
        return goal_for(series, Torch(release, _cuda_named(cuda)), machine, archs)
    spec = _locked_with(release)
    return goal_for(series, Torch(release, spec.torch_cuda or spec.cuda), machine, archs)
