"""The state of each environment, read without touching any."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import SIZE, Record, is_whole, list_inputs, read_record


@dataclass(frozen=True)
class Status:
    name: str
    state: str
    """`not built`, `ready`, `outdated` or `damaged`."""
    built: str | None = None
    previous: str | None = None
    archs: tuple[Arch, ...] = ()
    packages: dict[str, str] | None = None
    pip_installs: tuple[str, ...] = ()
    size: int | None = None
    """In bytes, counting files that other environments share."""
    python: str | None = None
    env_sh: str | None = None


def built_at(prefix: Path) -> str:
    return f"{datetime.fromtimestamp((prefix / SIZE).stat().st_mtime):%Y-%m-%d %H:%M}"


def _is_outdated(workspace: Workspace, record: Record, spec: Spec | None) -> bool:
    try:
        return spec is not None and record.inputs != list_inputs(workspace.root, spec)
    except UserError:
        return True


def _status(workspace: Workspace, name: str, spec: Spec | None) -> Status:
    if not (prefix := workspace.current(name)):
        return Status(name, "not built")
    if not is_whole(prefix):
        return Status(name, "damaged")
    record, previous = read_record(prefix), workspace.previous(name)
    return Status(
        name,
        "outdated" if _is_outdated(workspace, record, spec) else "ready",
        built_at(prefix),
        built_at(previous) if previous else None,
        record.archs,
        {package.name: package.version for package in record.packages},
        tuple(install.name for install in pip_installs(prefix)),
        json.loads((prefix / SIZE).read_bytes()),
        str(workspace.folder / name / "current" / "bin" / "python"),
        str(workspace.folder / name / "env.sh"),
    )


def statuses(workspace: Workspace) -> list[Status]:
    specs = Specs(workspace.root / "envs")
    return [_status(workspace, name, specs.get(name)) for name in sorted({*specs, *workspace.built()})]
