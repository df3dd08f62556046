"""releases.yaml, as types: the packages and recipes that a set of torch, CUDA and Python needs."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

from pcdet_env.base.documents import read_yaml, typed
from pcdet_env.choice.constraints import VersionConstraint
from pcdet_env.model.spec import Spec


@dataclass(frozen=True)
class Rule:
    when: dict[Literal["torch", "cuda", "python"], str] = field(default_factory=dict)
    variant: dict[str, str] = field(default_factory=dict)
    recipes: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()

    def holds_for(self, spec: Spec) -> bool:
        return all(
            VersionConstraint(specifier, specifier).admits(getattr(spec, what))
            for what, specifier in self.when.items()
        )


@cache
def _rules() -> list[Rule]:
    return typed(read_yaml(Path(__file__).with_name("releases.yaml")), list[Rule])


def _rules_for(spec: Spec) -> list[Rule]:
    return [rule for rule in _rules() if rule.holds_for(spec)]


def packages_by_role(spec: Spec) -> dict[str, str]:
    return {role: package for rule in _rules_for(spec) for role, package in rule.variant.items()}


def packages_for(spec: Spec) -> tuple[str, ...]:
    return tuple(package for rule in _rules_for(spec) for package in rule.packages)


def recipes_for(spec: Spec, like: Spec) -> tuple[str, ...]:
    """The recipes of `like`, with those that only its releases need exchanged for those of `spec`."""
    its_own = {recipe for rule in _rules_for(like) for recipe in rule.recipes}
    shared = [recipe for recipe in like.recipes if recipe not in its_own]
    return (*(recipe for rule in _rules_for(spec) for recipe in rule.recipes), *shared)
