"""A folder of wheels. It may hold several sets, each with a description and a list for pip."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pcdet_env.base.documents import parse_stored, plain, read_text
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import write_text
from pcdet_env.base.invocation import COMMAND
from pcdet_env.export.goal import Goal
from pcdet_env.export.labels import arch_labels, cuda_label
from pcdet_env.export.wheel_set import Wheel
from pcdet_env.model.arch import Arch, covers, format_archs
from pcdet_env.model.machine import Machine
from pcdet_env.model.version import Version

FORMAT = 1


@dataclass(frozen=True)
class Description:
    format: int
    python: Version
    cuda: Version | None
    archs: tuple[Arch, ...]
    glibc: Version
    wheels: dict[str, Wheel]

    @property
    def name(self) -> str:
        return "-".join([cuda_label(self.cuda), f"py{self.python.tag}", *arch_labels(self.archs)])


@dataclass(frozen=True)
class SavedWheels:
    folder: Path
    cuda: Version | None
    archs: tuple[Arch, ...]
    wheels: dict[str, Wheel]

    def provide(self, modules: Collection[str]) -> Path:
        return self.folder


def describe(folder: Path, description: Description, requirements: list[str]) -> Path:
    """Returns the list for pip."""
    listing = folder / f"requirements-{description.name}.txt"
    write_text(listing, "".join(f"{line}\n" for line in requirements))
    text = msgspec.json.format(msgspec.json.encode(plain(description))).decode()
    write_text(folder / f"pcdet-env-{description.name}.json", text + "\n")
    return listing


def _misfits(description: Description, goal: Goal, machine: Machine) -> Iterator[str]:
    if description.python != goal.python:
        yield f"are for Python {description.python}, not {goal.python}"
    built, needed = (cuda and cuda.major for cuda in (description.cuda, goal.torch.cuda))
    if built != needed:
        yield f"are for {f'CUDA {built}' if built else 'the CPU only'}, and this is {goal.torch}"
    elif not goal.is_guess:
        for arch in (arch.cubin for arch in goal.archs if not covers(description.archs, arch)):
            card = next((str(gpu) for gpu in machine.gpus if arch.runs_on(gpu.arch)), arch.sm)
            yield f"have code for {format_archs(description.archs)}, and none for {card}"
    if machine.glibc and machine.glibc < description.glibc:
        yield f"need glibc {description.glibc}, not {machine.glibc}"


def _command_for(goal: Goal, machine: Machine) -> str:
    options = [f"--python {goal.python}", f"--cuda {goal.torch.cuda or 'none'}"]
    options += [] if goal.is_guess else [f"--arch {arch}" for arch in goal.archs]
    options += [f"--glibc {machine.glibc}"] if machine.glibc and machine.glibc.parts < (2, 28) else []
    return " ".join([f"{COMMAND} wheels DIR", *options])


def fitting_set(folder: Path, goal: Goal, machine: Machine) -> SavedWheels:
    """Of several, the one whose CUDA `install` itself would have chosen."""
    remedy = f"Write the wheels with `{_command_for(goal, machine)}`."
    paths = sorted(folder.glob("pcdet-env-*.json"))
    if not paths:
        state = "holds no pcdet-env-*.json" if folder.is_dir() else "is not a folder"
        raise UserError(f"{folder} {state}. {remedy}")
    described = [parse_stored(read_text(path), Description, FORMAT, path, remedy) for path in paths]
    misfits = {each.name: "; they ".join(_misfits(each, goal, machine)) for each in described}
    if not (fitting := [each for each in described if not misfits[each.name]]):
        raise UserError(" ".join([*(f"The wheels {name} {why}." for name, why in misfits.items()), remedy]))
    preferred = {cuda: rank for rank, cuda in enumerate(goal.toolkits)}
    best = min(fitting, key=lambda each: preferred.get(each.cuda, len(preferred)))
    return SavedWheels(folder, best.cuda, best.archs, best.wheels)
