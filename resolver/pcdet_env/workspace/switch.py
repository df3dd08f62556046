"""Moves an environment's links: forward to a new build, or back to the previous one."""

from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.integrity import condition_of
from pcdet_env.workspace.own_files import keep_edits
from pcdet_env.workspace.pip_installs import only_in
from pcdet_env.workspace.record import built_at


def _switch(workspace: Workspace, name: str, prefix: Path) -> list[str]:
    outgoing = workspace.current(name)
    if not outgoing or (condition := condition_of(outgoing)).is_whole:
        workspace.switch(name, prefix, previous=outgoing)
        return []
    kept = keep_edits(workspace, outgoing, condition)
    workspace.switch(name, prefix, previous=None)
    notes = [f"The build before this one was changed ({condition.summary()}), so you cannot roll back to it."]
    return [*notes, kept] if kept else notes


def switch_to(workspace: Workspace, name: str, prefix: Path) -> list[str]:
    """Only a whole build becomes the previous one. Returns what to tell the user."""
    with workspace.steady_links():
        return _switch(workspace, name, prefix)


def _default_name(workspace: Workspace | None, active: str | None) -> str:
    """The environment that the caller is in, else the only one that has a previous build."""
    built = workspace.built() if workspace else {}
    if active and active in built:
        return active
    candidates = [name for name in built if workspace and workspace.previous(name)]
    if len(candidates) > 1:
        raise UserError(f"Several environments have a previous build. Name one: {', '.join(candidates)}.")
    if not candidates:
        raise UserError(f"No environment has a previous build. `{COMMAND} status` lists those you can enter.")
    return candidates[0]


def roll_back(root: Path, name: str | None, active: str | None) -> list[str]:
    """Rolling back twice changes nothing. Returns what to tell the user."""
    workspace = Workspace.find(root)
    name = name or _default_name(workspace, active)
    nothing = UserError(f"{name} has no previous build. `{COMMAND} status` lists what there is.")
    if not workspace:
        raise nothing
    with workspace.steady_links():
        if not (previous := workspace.previous(name)):
            raise nothing
        if not (condition := condition_of(previous)).is_whole:
            raise UserError(
                f"The previous build of {name} has been changed ({condition.summary()}), so {name} stays as "
                f"it is. To make that build again, restore its lock and recipes, "
                f"and run `{COMMAND} build-all {name}`."
            )
        outgoing = workspace.current(name)
        notes = _switch(workspace, name, previous)
    lacking = outgoing and only_in(outgoing, previous, name)
    done = f"{name} is now its build of {built_at(previous)}. Open shells must enter it again."
    return [done, *notes, *([lacking] if lacking else [])]
