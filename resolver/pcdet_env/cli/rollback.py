import os
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.rollback import default_name, roll_back
from pcdet_env.workspace.status import built_at


def run(name: Annotated[str | None, typer.Argument(metavar="[ENV]")] = None) -> None:
    """Return an environment to its previous good build. Running it again undoes that."""
    workspace = Workspace.open(project.root())
    name = name or default_name(workspace, os.environ.get("PIXI_ENVIRONMENT_NAME"))
    current, outgoing = roll_back(workspace, name)
    print(f"{name} is now its build of {built_at(current)}. Open shells must enter it again.")
    held = {install.arguments for install in pip_installs(current)}
    for install in pip_installs(outgoing) if outgoing else []:
        if install.arguments not in held:
            print(f"{install.name} is only in the other build: {install.command(name)}")
