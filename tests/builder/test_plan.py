import pytest

from pcdet_env.base import project
from pcdet_env.builder.plan import make_plan, narrowed
from pcdet_env.model.arch import parse_archs
from pcdet_env.model.spec import Specs

ROOT = project.root()
SPECS = Specs(ROOT / "envs")


def plan(name, archs=("8.6",)):
    return make_plan(ROOT, ROOT / "recipes", SPECS[name], parse_archs(archs) if SPECS[name].cuda else ())


def keys(plan):
    return {step.recipe.name: step.key for step in plan.steps}


@pytest.mark.parametrize("name", SPECS)
def test_every_lock_matches_its_spec_and_recipes(name):
    assert {"cumm", "spconv", "pcdet-ops"} <= set(keys(plan(name)))


def test_the_rollback_compiles_nothing_of_its_own():
    default, rollback = keys(plan("torch21-cu118")), keys(plan("torch113"))
    assert {name for name, key in rollback.items() if default.get(name) != key} == {"pytorch", "torchvision"}


def test_archs_decide_only_the_packages_with_kernels():
    one, other = keys(plan("torch113")), keys(plan("torch113", ["7.5"]))
    assert {name for name in one if one[name] != other[name]} == {"spconv", "pcdet-ops"}


def test_one_recipe_takes_only_those_it_needs():
    assert list(keys(narrowed(plan("torch113"), "torchvision-0.14"))) == ["pytorch", "torchvision"]
