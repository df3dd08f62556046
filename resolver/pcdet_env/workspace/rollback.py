"""Returns an environment to its previous good build, by moving one link."""

from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.workspace.home import Workspace


def default_name(workspace: Workspace, active: str | None) -> str:
    """The environment that the caller is in, else the only one that has a previous build."""
    if active in workspace.built():
        return str(active)
    candidates = [name for name in workspace.built() if workspace.previous(name)]
    if len(candidates) > 1:
        raise UserError(f"Several environments have a previous build. Name one: {', '.join(candidates)}.")
    if not candidates:
        raise UserError(f"No environment has a previous build. `{COMMAND} status` lists those you can enter.")
    return candidates[0]


def roll_back(workspace: Workspace, name: str) -> tuple[Path, Path | None]:
    """Returns the prefix that is now current and the one that was. Rolling back twice changes nothing."""
    with workspace.steady_links():
        if not (previous := workspace.previous(name)):
            raise UserError(f"{name} has no previous build. `{COMMAND} status` lists what there is.")
        outgoing = workspace.current(name)
        workspace.switch(name, previous)
    return previous, outgoing
