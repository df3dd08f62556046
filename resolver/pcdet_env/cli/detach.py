from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.checkout import attachments
from pcdet_env.cli._environment_option import AttachedInOption, own_environment
from pcdet_env.workspace.home import Workspace


def run(
    path: Annotated[
        Path | None, typer.Argument(help="By default the only checkout, or the one that you are in.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Detach every checkout.")] = False,
    python: AttachedInOption = None,
) -> None:
    """Undo `attach`."""
    if path and everything:
        raise UserError("Give either a path or --all.")
    site = (own_environment(python) or Workspace.open(project.root())).site
    detached = attachments.detach(site, path, everything)
    print("\n".join(f"Detached {root}" for root in detached) or "No checkout is attached.")
