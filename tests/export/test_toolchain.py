"""Wheels are made of the very packages that a locked environment has."""

import pytest

from pcdet_env.base import project
from pcdet_env.builder.plan import make_plan
from pcdet_env.export.goal import Torch, goal_for
from pcdet_env.export.packages import packages
from pcdet_env.export.toolchain import plans_for
from pcdet_env.model.arch import parse_archs
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Specs
from pcdet_env.store.cache import Cache

RECIPES = [*packages().built.values(), *packages().built_if_lacking.values()]


def keys(*plans):
    return {step.recipe.folder.name: step.key for plan in plans for step in plan.steps}


@pytest.mark.parametrize(("name", "apart"), [("torch211-cu130", set()), ("torch113", {"sharedarray"})])
def test_a_locked_environment_lends_its_toolchain_and_no_torch_is_fetched(name, apart):
    root, archs = project.root(), parse_archs("8.6")
    spec = Specs(root / "envs")[name]
    goal = goal_for(spec.python, Torch(None, spec.torch_cuda or spec.cuda), Machine(), archs)
    plans = plans_for(goal, RECIPES, root / "recipes", Cache.open())
    locked = keys(make_plan(root, root / "recipes", spec, archs))
    assert {recipe for recipe, key in keys(*plans).items() if key != locked[recipe]} == apart
    assert not [package for plan in plans for package in plan.packages if "torch" in package.name]
    (shared_array,) = (step for plan in plans for step in plan.steps if step.recipe.name == "sharedarray")
    assert [package.version[0] for package in shared_array.to_build if package.name == "numpy"] == ["2"]
