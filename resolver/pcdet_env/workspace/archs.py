"""The archs that a workspace was built for stay, so that a rebuild on one node still serves the others."""

from collections.abc import Iterable

from pcdet_env.choice.ours import DEFAULT
from pcdet_env.choice.rules import fits
from pcdet_env.choice.target import target_of
from pcdet_env.model.arch import Arch, distinct
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.record import Record, built_time, readable_record


def _latest_records(workspace: Workspace) -> dict[str, Record]:
    """Of each CUDA environment, oldest first. After a rollback the latest build is the previous one."""
    records = map(readable_record, sorted(workspace.linked(), key=built_time))
    latest: dict[str, Record] = {}
    for record in records:
        if record and record.archs:
            latest.pop(record.spec.name, None)
            latest[record.spec.name] = record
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
