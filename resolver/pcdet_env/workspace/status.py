"""The state of each environment, read without touching any."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.integrity import REPLACED, condition_of
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import SIZE, Record, built_at, list_inputs

State = Literal["not built", "ready", "outdated", "changed", "damaged"]


@dataclass(frozen=True)
class Status:
    name: str
    state: State
    built: str | None = None
    previous: str | None = None
    archs: tuple[Arch, ...] = ()
    packages: dict[str, str] | None = None
    pip_installs: tuple[str, ...] = ()
    size: int | None = None
    """In bytes, counting files that other environments share."""
    python: str | None = None
    env_sh: str | None = None
    changes: tuple[str, ...] = ()
    """A sentence for each locked package whose files are not as they were installed."""
    replaced: tuple[str, ...] = ()
    """The locked packages that were checked with pip's version in their place."""
    spec_fault: str | None = None


def _is_outdated(workspace: Workspace, record: Record, spec: Spec | None) -> bool:
    try:
        return spec is not None and record.inputs != list_inputs(workspace.root, spec)
    except UserError:
        return True


def _status(workspace: Workspace | None, name: str, specs: Specs) -> Status:
    fault = str(specs.faults[name]) if name in specs.faults else None
    if not workspace or not (prefix := workspace.current(name)):
        return Status(name, "not built", spec_fault=fault)
    condition, previous = condition_of(prefix), workspace.previous(name)
    record, changes = condition.record, tuple(map(str, condition.changes))
    previous_built = built_at(previous) if previous else None
    if not record or not all((prefix / file).exists() for file in ("bin/python", SIZE)):
        return Status(name, "damaged", previous=previous_built, changes=changes, spec_fault=fault)
    is_outdated = fault or _is_outdated(workspace, record, specs.get(name))
    replaced = tuple(sorted(link.name for link in (prefix / REPLACED).glob("*")))
    return Status(
        name,
        "changed" if changes else "outdated" if is_outdated else "ready",
        built_at(prefix),
        previous_built,
        record.archs,
        {package.name: package.version for package in record.packages if package.name not in replaced},
        tuple(sorted(install.name for install in pip_installs(prefix))),
        int((prefix / SIZE).read_bytes()),
        str(workspace.folder / name / "current" / "bin" / "python"),
        str(workspace.folder / name / "env.sh"),
        changes,
        replaced,
        fault,
    )


def statuses(root: Path) -> list[Status]:
    workspace, specs = Workspace.find(root), Specs(root / "envs")
    names = {*specs.names, *(workspace.built() if workspace else ())}
    return [_status(workspace, name, specs) for name in sorted(names)]
