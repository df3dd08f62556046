"""The choice of an environment, its archs and its rollback."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.choice import facts
from pcdet_env.choice.advice import advice
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.ours import DEFAULT, FALLBACK, OURS
from pcdet_env.choice.rules import driver_needed, fits, machine_obstacles, obstacles, runs_from_ptx
from pcdet_env.choice.target import Target, target_of
from pcdet_env.model.arch import Arch, distinct, format_archs
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version


@dataclass(frozen=True)
class Choice:
    env: Spec | None
    archs: tuple[Arch, ...]
    """For the rollback too, so that environments with one toolchain share their kernels."""
    gpus: tuple[Gpu, ...]
    """The machine's GPUs that the environment is for: all, unless --arch left some out."""
    reasons: tuple[str, ...]
    """The verdict, then the notes, then a line for each other environment."""
    notes: tuple[str, ...] = ()
    """The reasons that a user must see before a build."""
    rollback: Spec | None = None
    fallback: bool = False
    """torch 1.13 was taken because no torch 2 fits."""


def _is_legacy(spec: Spec) -> bool:
    return spec.torch.major < 2


class _Rank(NamedTuple):
    """Compared field by field; the smaller comes first."""

    is_last_resort: bool
    is_not_ours: bool
    is_not_default: bool
    torch_order: tuple[int, ...]
    cuda_order: tuple[int, ...]


def _newest_first(version: Version) -> tuple[int, ...]:
    return tuple(-part for part in version.parts)


def rank(specs: Iterable[Spec], target: Target, newest: bool = False) -> list[Spec]:
    """The CUDA environments, best first: the default, our others by age, the user's, the last resorts."""

    def rank_of(spec: Spec) -> _Rank:
        return _Rank(
            is_last_resort=_is_legacy(spec) or runs_from_ptx(spec, target),
            is_not_ours=spec.name not in OURS,
            is_not_default=newest or spec.name != DEFAULT,
            torch_order=_newest_first(spec.torch.series) if newest else spec.torch.series.parts,
            cuda_order=_newest_first(facts.toolkit(spec.cuda).version),
        )

    return sorted((spec for spec in specs if spec.cuda), key=rank_of)


def _notes(spec: Spec, target: Target) -> tuple[str, ...]:
    if spec.cuda is None:
        return ()
    notes = list(target.notes)
    driver, ptx_driver = target.machine.driver, facts.toolkit(spec.cuda).ptx_driver
    if runs_from_ptx(spec, target):
        notes.append(
            f"torch {spec.torch} has no cubin for {facts.ptx_allowed(spec)[0].sm}, so the driver "
            "compiles its PTX at first use, which is slow. A CUDA 12 environment avoids that."
        )
    notes += [
        f"torch.fft fails on {arch.sm} in {spec.name}. OpenPCDet's own models do not use it."
        for arch in target.archs
        if facts.fft_fails(spec.torch_cuda or spec.cuda, arch)
    ]
    if driver is None:
        notes.append(f"{spec.name} needs driver {driver_needed(spec, target)} or newer.")
    elif not driver.reaches(ptx_driver) and any(arch.ptx for arch in target.archs_in(spec)):
        notes.append(f"Only the cubins will load: PTX from CUDA {spec.cuda} needs driver {ptx_driver}.")
    return tuple(notes)


def _faults(spec: Spec, target: Target, constraints: Constraints) -> str:
    if spec.cuda is None:
        return "it has no CUDA, and is built only by name"
    return "; ".join([*obstacles(spec, target), *constraints.unmet_by(spec)])


def _verdict(env: Spec, target: Target, fallback: bool, constraints: Constraints) -> str:
    if runs_from_ptx(env, target):
        return "the only one left"
    if fallback:
        return "the fallback, because no torch 2 environment fits"
    if env.name == DEFAULT and not constraints.newest:
        return "the default, and it fits"
    age = "newest" if constraints.newest else "oldest"
    if env.name not in OURS:
        return "a spec of your own that fits and matches your constraints"
    if constraints.names_versions:
        return f"the {age} torch that fits and matches your constraints"
    return f"the {age} torch 2 that fits"


def choose(machine: Machine, specs: Mapping[str, Spec], constraints: Constraints) -> Choice:
    target = target_of(machine, constraints.archs)
    # Adding a spec must not change what anyone gets who does not ask for it.
    competing = [spec for spec in specs.values() if spec.name in OURS or constraints.names_versions]
    ranked = rank(competing, target, constraints.newest)
    fitting = [spec for spec in rank(competing, target) if fits(spec, target)]
    wanted = [spec for spec in ranked if not constraints.unmet_by(spec)]
    env = next((spec for spec in wanted if spec in fitting), None)
    others = [spec for spec in (*ranked, *(s for s in specs.values() if not s.cuda)) if spec != env]
    if env is None:
        lost = [f"{spec.name}: {why}." for spec in others if (why := _faults(spec, target, constraints))]
        why_none = list(machine_obstacles(target)) or ["No environment fits.", *target.notes, *lost]
        return Choice(
            None, target.archs, target.machine.gpus, (*why_none, *advice(ranked, target, constraints))
        )

    # A rollback has to work, not to match the constraints.
    spares = [spec for spec in fitting if spec != env and spec.name in OURS and not _is_legacy(env)]
    rollback = min(spares, key=lambda spec: spec.name != FALLBACK, default=None)
    fallback = _is_legacy(env) and not (constraints.names_versions and all(map(_is_legacy, wanted)))
    notes = _notes(env, target)
    reasons = [f"{env.name}: {_verdict(env, target, fallback, constraints)}.", *notes]
    if rollback is None:
        reasons.append(
            f"There is no rollback: no {'older' if _is_legacy(env) else 'other'} environment fits."
        )
    for spec in others:
        drawback = (
            "its torch would run from PTX" if runs_from_ptx(spec, target) else f"{env.name} comes first"
        )
        why = _faults(spec, target, constraints) or f"it fits, but {drawback}"
        reasons.append(f"{spec.name}{' (the rollback)' if spec == rollback else ''}: {why}.")
    reasons += [
        f"{spec.name}: a spec of your own, so it is chosen only by name, --torch, --cuda or --python."
        for spec in specs.values()
        if spec.cuda and spec not in competing
    ]
    return Choice(env, target.archs_in(env), target.machine.gpus, tuple(reasons), notes, rollback, fallback)


def choose_named(spec: Spec, machine: Machine, archs: tuple[Arch, ...] = ()) -> Choice:
    """The archs for an environment that the user named; a UserError if it cannot run there."""
    if spec.cuda is None:
        machine, archs = replace(machine, gpus=(), fault=None), ()
    target = target_of(machine, archs)
    if problems := " ".join(machine_obstacles(target)):
        raise UserError(problems)
    if problems := "; ".join(obstacles(spec, target)):
        raise UserError(
            f"{spec.name} does not fit: {problems}. `{COMMAND} resolve` shows what does; "
            "to build for another machine, give --gpu, --from or --arch."
        )
    notes = _notes(spec, target)
    reasons = (f"{spec.name}: asked for by name.", *notes)
    return Choice(spec, target.archs_in(spec), target.machine.gpus if spec.cuda else (), reasons, notes)


def torch_arch_list(spec: Spec, archs: Iterable[Arch]) -> str:
    """TORCH_CUDA_ARCH_LIST for that environment. torch 1.13 rejects 8.9, so it gets 8.6, which runs there."""

    def accepted(arch: Arch) -> Arch:
        if facts.torch_accepts(spec.torch, arch):
            return arch
        nearest = max(own for own in spec.torch_archs if own.runs_on(arch))
        return Arch(nearest.major, nearest.minor, arch.ptx)

    return format_archs(distinct(map(accepted, archs)))
