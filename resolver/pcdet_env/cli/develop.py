import os
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.invocation import COMMAND
from pcdet_env.workspace import develop
from pcdet_env.workspace.home import Workspace


def run(
    name: Annotated[str | None, typer.Argument(metavar="[ENV]")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Return to the installed package.")] = False,
) -> None:
    """Make an environment use pcdet-ops and pcdet-attach from this clone, recompiling what has changed."""
    workspace = Workspace.open(project.root())
    name = develop.meant(workspace, name, os.environ.get("PIXI_ENVIRONMENT_NAME"))
    if undo:
        develop.undo(workspace, name)
        print(f"{name} uses its installed pcdet-ops and pcdet-attach.")
    else:
        develop.develop(workspace, name, workspace.require_built(name))
        print(
            f"{name} uses pcdet-ops and pcdet-attach from this clone, "
            f"until a rebuild or `{COMMAND} develop {name} --undo`."
        )
