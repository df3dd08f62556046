from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.choice.choose import choose_named
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.model.spec import Specs
from pcdet_env.workspace.build_recipe import build_recipe
from pcdet_env.workspace.home import Workspace


def run(
    name: Annotated[str, typer.Argument(metavar="ENV", help="The environment whose lock is built against.")],
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A folder of recipes/.")],
    arch: options.ArchOption = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Do not build it: write what plain rattler-build needs to do so."),
    ] = None,
) -> None:
    """Build one recipe, and those it needs, into the local channel. Nothing is installed."""
    root = project.root()
    spec = Specs(root / "envs").named(name)
    choice = choose_named(spec, options.machine_from(None, None, None), options.constraints_from(arch).archs)
    build_recipe(Workspace.open(root), choice, recipe, export, ConsoleProgress())
