from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.export.transfer import pack
from pcdet_env.workspace.home import Workspace


def run(
    name: Annotated[str, typer.Argument(metavar="ENV")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: ENV.pcdet-env.tar.")] = None,
) -> None:
    """Write a built environment into one archive, for your own other machines."""
    pack(Workspace.open(project.root()), name, output or Path(), ConsoleProgress())
