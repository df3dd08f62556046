from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.workspace.prune import prune


def run(
    with_cache: Annotated[
        bool,
        typer.Option(
            "--cache", help="Also delete sources, compiler output and packages that no build here uses."
        ),
    ] = False,
) -> None:
    """Free disk space. Current and previous builds, builds in use and your own files are spared."""
    print(f"Freed {prune(project.root(), with_cache, ConsoleProgress()) / 1e9:.2f} GB.")
