"""The archs that a workspace was built for stay, so that a rebuild on one node still serves the others."""

from collections.abc import Iterable
from dataclasses import replace

from pcdet_env.choice.ours import DEFAULT
from pcdet_env.choice.rules import fits
from pcdet_env.choice.target import target_of
from pcdet_env.model.arch import Arch, distinct
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.record import Record, built_time, readable_record


def _latest_records(workspace: Workspace) -> dict[str, Record]:
    """Of each CUDA environment, oldest first. A rollback drops no arch, so the build that it left counts."""
    latest = {}
    for name, current in sorted(workspace.built().items(), key=lambda item: built_time(item[1])):
        builds = [current]
        if (previous := workspace.previous(name)) and (
            built_time(previous) > built_time(current) or not readable_record(current)
        ):
            builds.append(previous)
        records = [record for record in map(readable_record, builds) if record and record.archs]
        if records:
            archs = distinct(arch for record in records for arch in record.archs)
            latest[name] = replace(records[0], archs=archs)
    return latest


def _servable(spec: Spec, archs: Iterable[Arch]) -> tuple[Arch, ...]:
    return distinct(arch for arch in archs if fits(spec, target_of(Machine(), (arch,))))


def archs_to_choose_by(workspace: Workspace) -> tuple[Arch, ...]:
    """For a machine with no GPU, such as a login node: what the workspace has been built for."""
    latest = _latest_records(workspace)
    return (latest.get(DEFAULT) or [*latest.values()][-1]).archs if latest else ()


def kept_archs(workspace: Workspace, spec: Spec, has_gpus: bool) -> tuple[Arch, ...]:
    """An environment's own. A new one takes those of the environments whose kernels it can share, or of
    all if the machine shows no GPU to go by."""
    latest = _latest_records(workspace)
    if spec.name in latest:
        return _servable(spec, latest[spec.name].archs)
    related = [record for record in latest.values() if not has_gpus or record.spec.cuda == spec.cuda]
    return _servable(spec, (arch for record in related for arch in record.archs))
