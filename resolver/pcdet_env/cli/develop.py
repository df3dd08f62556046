import os
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.workspace import develop
from pcdet_env.workspace.home import Workspace


def run(
    name: Annotated[str | None, typer.Argument(metavar="[ENV]")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Return to the installed package.")] = False,
) -> None:
    """Make an environment use pcdet-ops from this clone, recompiling only what has changed."""
    workspace = Workspace.open(project.root())
    built, active = workspace.built(), os.environ.get("PIXI_ENVIRONMENT_NAME")
    if not built:
        raise UserError(f"No environment is built yet. Run `{COMMAND} build-all` first.")
    name = name or (active if active in built else next(iter(built)) if len(built) == 1 else None)
    if name is None or name not in built:
        raise UserError(f"Name a built environment ({', '.join(built)}): `{COMMAND} develop ENV`.")
    if undo:
        develop.undo(workspace, name)
        print(f"{name} uses its installed pcdet-ops.")
    else:
        develop.develop(workspace, name, built[name])
        print(f"{name} uses pcdet-ops from this clone, until a rebuild or `{COMMAND} develop {name} --undo`.")
