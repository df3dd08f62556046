"""Works out, before anything is built, what each recipe depends on and so the key of its package."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of, short_digest
from pcdet_env.lock.recipes import Recipe, input_files, render_recipes
from pcdet_env.lock.update import dependency_map, require_current
from pcdet_env.model.arch import Arch
from pcdet_env.model.package import Package, closure
from pcdet_env.model.spec import Spec


@dataclass(frozen=True)
class Step:
    recipe: Recipe
    key: str
    """Covers the recipe's files, its variant and its toolchain, and nothing else of the lock."""
    archs: tuple[Arch, ...]
    """Empty for a recipe that compiles no kernel."""
    to_build: tuple[Package, ...]
    to_test: tuple[Package, ...]
    after: frozenset[str]
    """The names of the local packages that it is built or tested with."""


@dataclass(frozen=True)
class Plan:
    spec: Spec
    archs: tuple[Arch, ...]
    packages: tuple[Package, ...]
    steps: tuple[Step, ...]


def make_plan(root: Path, recipes_folder: Path, spec: Spec, archs: Sequence[Arch]) -> Plan:
    recipes = render_recipes(recipes_folder, spec, archs)
    packages = require_current(root, spec, recipes).packages
    return Plan(spec, tuple(archs), packages, plan_steps(recipes_folder, spec, archs, recipes, packages))


def plan_steps(
    recipes_folder: Path,
    spec: Spec,
    archs: Sequence[Arch],
    recipes: Sequence[Recipe],
    packages: Sequence[Package],
) -> tuple[Step, ...]:
    depends = dependency_map(packages, recipes)
    identities = {package.name: package.sha256 for package in packages}
    steps: list[Step] = []
    for recipe in recipes:
        toolchain = closure(recipe.build, depends)
        tested_with = closure((*recipe.run, *recipe.test, *recipe.build, "python_abi"), depends) - {
            recipe.name
        }
        if later := sorted(tested_with - set(identities)):
            raise UserError(
                f"envs/{spec.name}.yaml must list the recipe of {later[0]} before {recipe.folder.name}."
            )
        files = [
            (str(path.relative_to(recipes_folder)), sha256_of(path)) for path in input_files(recipe.folder)
        ]
        key = short_digest(files, recipe.variant, [identities[name] for name in sorted(toolchain)])
        identities[recipe.name] = key
        to_build = tuple(package for package in packages if package.name in toolchain)
        to_test = tuple(package for package in packages if package.name in tested_with)
        after = frozenset(step.recipe.name for step in steps if step.recipe.name in tested_with)
        own_archs = tuple(archs) if "cuda_archs" in recipe.variant else ()
        steps.append(Step(recipe, key, own_archs, to_build, to_test, after))
    return tuple(steps)


def narrowed(plan: Plan, recipe_folder: str) -> Plan:
    """The part of a plan that ends in one recipe."""
    last = next((step for step in plan.steps if step.recipe.folder.name == recipe_folder), None)
    if not last:
        raise UserError(
            f"{plan.spec.name} has no recipe {recipe_folder!r}. It has {', '.join(plan.spec.recipes)}."
        )
    wanted = {last.recipe.name}
    steps: list[Step] = []
    for step in reversed(plan.steps):
        if step.recipe.name in wanted:
            wanted |= step.after
            steps.insert(0, step)
    packages = dict.fromkeys(package for step in steps for package in step.to_test)
    return replace(plan, packages=tuple(packages), steps=tuple(steps))
