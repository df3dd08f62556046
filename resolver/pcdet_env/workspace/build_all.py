"""The main job: brings environments up to date, and falls back when the chosen one fails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.progress import Progress
from pcdet_env.choice.choose import Choice, choose_named
from pcdet_env.model.arch import Arch, covers
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.record import Record, is_whole, list_inputs, read_record, same_contents, write_record
from pcdet_env.workspace.session import building, describe_failure, exclusive

if TYPE_CHECKING:
    from pcdet_env.builder.builder import Builder
    from pcdet_env.builder.plan import Plan


@dataclass(frozen=True)
class Goal:
    spec: Spec
    archs: tuple[Arch, ...]


@dataclass(frozen=True)
class BuildAll:
    workspace: Workspace
    machine: Machine
    progress: Progress
    reinstall: bool = False

    def _keepable(self, prefix: Path | None) -> Record | None:
        """What a build holds, unless it is to be replaced whatever that is."""
        if self.reinstall or not prefix or not is_whole(prefix) or self.workspace.is_misplaced(prefix):
            return None
        try:
            return read_record(prefix)
        except UserError:
            return None

    def _is_done(self, goal: Goal) -> bool:
        record = self._keepable(self.workspace.current(goal.spec.name))
        if (
            record
            and record.archs == goal.archs
            and record.inputs == list_inputs(self.workspace.root, goal.spec)
        ):
            self.progress.say(f"{goal.spec.name} is up to date.")
            return True
        return False

    def _still_serves(self, rollback: Goal) -> bool:
        """A rollback that works is worth more than a fresh one, so only naming it rebuilds it."""
        name = rollback.spec.name
        if not (prefix := self.workspace.current(name)) or not is_whole(prefix):
            return False
        held = read_record(prefix).archs
        if not all(covers(held, arch) for arch in rollback.archs):
            return False
        self.progress.say(f"{name}, the rollback, is left as it is. `{COMMAND} build-all {name}` updates it.")
        return True

    def _make(self, builder: "Builder", plan: "Plan", inputs: str) -> None:
        from pcdet_env.workspace.deploy import deploy

        built = builder.finish(plan)
        keys = {step.recipe.name: step.key for step in plan.steps}
        record = Record(plan.spec, plan.archs, (*plan.packages, *built), keys, inputs)
        prefix = self.workspace.current(plan.spec.name)
        if prefix and (current := self._keepable(prefix)) and same_contents(current, record):
            write_record(prefix, replace(current, inputs=inputs))
            self.progress.say(f"{plan.spec.name} is up to date: what changed does not affect it.")
            return
        builder.supplies.downloads.wait(plan.packages)
        deploy(self.workspace, builder, record, self.machine)

    def _fall_back(self, builder: "Builder", goal: Goal, failure: UserError, rollback: Goal | None) -> None:
        """Says that `rollback` takes the failed goal's place, or raises the failure if it cannot."""
        from pcdet_env.builder.builder import RecipeFailed

        if not rollback or goal == rollback:
            raise failure
        shared = {step.key for step in builder.plan(rollback.spec, rollback.archs).steps}
        if isinstance(failure, RecipeFailed) and failure.key in shared:
            raise failure
        self.progress.say(describe_failure(failure, builder.log))
        if self.workspace.current(goal.spec.name):
            self.progress.say(f"The last good build of {goal.spec.name} is unchanged.")
        self.progress.say(f"Falling back to {rollback.spec.name}.")

    def _build(self, goals: Sequence[Goal], rollback: Goal | None = None) -> bool:
        """False if a goal failed in a way that leaves `rollback` usable."""
        if not goals:
            return True
        # Listed before the recipes are copied, so that an edit from now on shows as one.
        inputs = {goal: list_inputs(self.workspace.root, goal.spec) for goal in goals}
        plans, made = {}, 0
        with building(self.workspace, self.progress) as builder:
            for goal in goals:
                try:
                    plans[goal] = builder.plan(goal.spec, goal.archs)
                except UserError as failure:
                    self._fall_back(builder, goal, failure, rollback)
            builder.start(list(plans.values()))
            for goal, plan in plans.items():
                try:
                    self._make(builder, plan, inputs[goal])
                    made += 1
                except UserError as failure:
                    self._fall_back(builder, goal, failure, rollback)
        return made == len(goals)

    def named(self, specs: Sequence[Spec], archs: tuple[Arch, ...]) -> None:
        choices = [(spec, choose_named(spec, self.machine, archs)) for spec in specs]
        for note in dict.fromkeys(note for _, choice in choices for note in choice.notes):
            self.progress.say(note)
        with exclusive(self.workspace, self.progress):
            goals = [Goal(spec, choice.archs) for spec, choice in choices]
            self._build([goal for goal in goals if not self._is_done(goal)])

    def chosen(self, choice: Choice) -> bool:
        """Builds the chosen environment and its rollback. False if only a fallback came of it."""
        assert choice.env
        goal = Goal(choice.env, choice.archs)
        rollback = Goal(choice.rollback, choice.archs) if choice.rollback else None
        with exclusive(self.workspace, self.progress):
            goals = [] if self._is_done(goal) else [goal]
            if rollback and not self._is_done(rollback) and not self._still_serves(rollback):
                goals.append(rollback)
            return self._build(goals, rollback) and not choice.fallback
