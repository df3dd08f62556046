"""Builds one recipe into the cache, or writes what plain rattler-build needs to build it."""

from dataclasses import replace
from pathlib import Path

from pcdet_env.base.progress import Progress
from pcdet_env.builder.plan import narrowed
from pcdet_env.choice.choose import Choice
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.session import building, exclusive


def build_recipe(
    workspace: Workspace, choice: Choice, recipe: str, export: Path | None, progress: Progress
) -> None:
    assert choice.env
    with exclusive(workspace, progress), building(workspace, progress) as builder:
        plan = narrowed(builder.plan(choice.env, choice.archs), recipe)
        earlier = replace(plan, steps=plan.steps[:-1])
        builder.start([earlier if export else plan])
        if export:
            builder.export(plan.steps[-1], [*plan.packages, *builder.finish(earlier)], export.absolute())
            progress.say(f"Wrote variant.yaml and the channels `local` and `conda-forge` in {export}.")
        else:
            progress.say(str(builder.cache.path(builder.finish(plan)[-1])))
