"""Builds our wheels: the same recipes, builder and cache as an environment's packages."""

import zipfile
from collections.abc import Collection
from pathlib import Path

from pcdet_env.builder.builder import Builder
from pcdet_env.builder.plan import Step
from pcdet_env.export.goal import Goal
from pcdet_env.export.labels import arch_labels, cuda_label, labelled
from pcdet_env.export.packages import packages
from pcdet_env.export.toolchain import plans_for
from pcdet_env.export.wheel_file import write_wheel
from pcdet_env.export.wheel_set import Wheel
from pcdet_env.model.version import Version
from pcdet_env.store.tools import provide_tools


class BuiltWheels:
    """Nothing is compiled before `provide`."""

    def __init__(self, goal: Goal, builder: Builder, folder: Path, is_compressed: bool) -> None:
        self._goal, self._builder, self._folder = goal, builder, folder
        self._compression = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
        recipes = packages().built | packages().built_if_lacking
        provide_tools(builder.cache, builder.supplies, builder.progress)
        self._plans = plans_for(goal, list(recipes.values()), builder.recipes_folder, builder.cache)
        self.cuda, self.archs = self._plans[0].spec.cuda, goal.archs
        steps = {step.recipe.folder.name: step for plan in self._plans for step in plan.steps}
        self._steps = {module: steps[recipe] for module, recipe in recipes.items()}
        self.wheels = {
            module: Wheel(step.recipe.name, self._version(step)) for module, step in self._steps.items()
        }

    def _version(self, step: Step) -> str:
        cuda = [cuda_label(self.cuda)] if "cuda" in step.recipe.variant else []
        return labelled(step.recipe.version, [*cuda, *arch_labels(step.archs), step.key])

    @property
    def glibc(self) -> Version:
        """The newest that any of the wheels needs: that of the compilers' sysroot."""
        used = (package for plan in self._plans for package in plan.packages)
        return max(Version.parse(package.version) for package in used if package.name == "sysroot_linux-64")

    def to_compile(self) -> list[str]:
        steps = (step for plan in self._plans for step in plan.steps)
        return [step.recipe.name for step in steps if not self._builder.cache.built(step.key)]

    def _build(self) -> None:
        if self.to_compile():
            self._builder.start(self._plans)
            for plan in self._plans:
                self._builder.finish(plan)

    def provide(self, modules: Collection[str]) -> Path:
        self._build()
        cache, python = self._builder.cache, f"cp{self._goal.python.tag}"
        tag = f"{python}-{python}-manylinux_{str(self.glibc).replace('.', '_')}_x86_64"
        versions = {wheel.name: wheel.version for wheel in self.wheels.values()}
        self._folder.mkdir(exist_ok=True)
        for step in map(self._steps.__getitem__, modules):
            package = cache.built(step.key)
            assert package
            write_wheel(cache.path(package), step, self.cuda, tag, versions, self._folder, self._compression)
        return self._folder
