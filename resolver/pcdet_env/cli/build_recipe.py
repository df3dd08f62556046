from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.choice.choose import choose_named
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.model.spec import Specs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.session import building, exclusive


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
    from pcdet_env.builder.plan import narrowed

    root, progress = project.root(), ConsoleProgress()
    spec = Specs(root / "envs").named(name)
    choice = choose_named(spec, options.machine_from(None, None, None), options.constraints_from(arch).archs)
    workspace = Workspace.open(root)
    with exclusive(workspace, progress), building(workspace, progress) as builder:
        plan = narrowed(builder.plan(spec, choice.archs), recipe)
        earlier = replace(plan, steps=plan.steps[:-1])
        builder.start([earlier if export else plan])
        if export:
            builder.export(plan.steps[-1], [*plan.packages, *builder.finish(earlier)], export.absolute())
            progress.say(f"Wrote variant.yaml and the channels `local` and `conda-forge` in {export}.")
        else:
            progress.say(str(builder.cache.path(builder.finish(plan)[-1])))
