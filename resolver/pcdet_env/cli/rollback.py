import os
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.workspace.switch import roll_back


def run(name: Annotated[str | None, typer.Argument(metavar="[ENV]")] = None) -> None:
    """Return an environment to its previous good build. Running it again undoes that."""
    print(*roll_back(project.root(), name, os.environ.get("PIXI_ENVIRONMENT_NAME")), sep="\n")
