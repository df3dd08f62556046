import shlex
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base.invocation import COMMAND


def run(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a new workspace, in which `pixi run build-all` works."""
    from pcdet_env.workspace.init import init_workspace

    init_workspace(folder)
    print(f"Wrote a workspace. Next: cd {shlex.quote(str(folder))} && {COMMAND} build-all")
