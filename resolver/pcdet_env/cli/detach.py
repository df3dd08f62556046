from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.checkout import attachments
from pcdet_env.workspace.home import Workspace


def run(
    path: Annotated[
        Path | None, typer.Argument(help="By default the only checkout, or the one that you are in.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Detach every checkout.")] = False,
) -> None:
    """Undo `attach`."""
    if path and everything:
        raise UserError("Give either a path or --all.")
    detached = attachments.detach(Workspace.open(project.root()).site, path, everything)
    print("\n".join(f"Detached {root}" for root in detached) or "No checkout is attached.")
