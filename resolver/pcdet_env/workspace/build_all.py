"""The main job: brings environments up to date, and falls back when the chosen one fails."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.progress import Progress
from pcdet_env.choice.choose import Choice, choose_named
from pcdet_env.choice.constraints import Constraints
from pcdet_env.lock.search import choose_or_search
from pcdet_env.model.arch import Arch, covers, distinct, format_archs
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec
from pcdet_env.workspace.archs import archs_to_choose_by, kept_archs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.integrity import SEEN_WHOLE, confirm_condition
from pcdet_env.workspace.record import Record, list_inputs, same_contents, write_record
from pcdet_env.workspace.session import building, describe_failure, exclusive

if TYPE_CHECKING:
    from pcdet_env.builder.builder import Builder
    from pcdet_env.builder.plan import Plan


@dataclass(frozen=True)
class Goal:
    spec: Spec
    archs: tuple[Arch, ...]


def _shows_no_gpu(machine: Machine) -> bool:
    return not machine.gpus and not machine.fault


@dataclass(frozen=True)
class BuildAll:
    workspace: Workspace
    machine: Machine
    constraints: Constraints
    progress: Progress
    reinstall: bool = False

    def _whole_record(self, name: str) -> Record | None:
        prefix = self.workspace.current(name)
        condition = confirm_condition(prefix) if prefix else None
        return condition.record if condition and condition.is_whole else None

    def _keepable(self, name: str) -> Record | None:
        """What the current build holds, unless it is to be replaced whatever that is."""
        prefix = self.workspace.current(name)
        if self.reinstall or not prefix or self.workspace.is_misplaced(prefix):
            return None
        return self._whole_record(name)

    def _goal(self, spec: Spec, choice: Choice) -> Goal:
        if self.constraints.archs or not spec.cuda:
            return Goal(spec, choice.archs)
        kept = kept_archs(self.workspace, spec, has_gpus=bool(choice.gpus))
        # With no GPU to go by, the choice's archs are only a guess.
        return Goal(spec, distinct((*kept, *choice.archs)) if choice.gpus else kept or choice.archs)

    def _is_done(self, goal: Goal) -> bool:
        record, inputs = self._keepable(goal.spec.name), list_inputs(self.workspace.root, goal.spec)
        if is_done := record is not None and record.archs == goal.archs and record.inputs == inputs:
            self.progress.say(f"{goal.spec.name} is up to date.")
        return is_done

    def _still_serves(self, rollback: Goal) -> bool:
        """A rollback that works is worth more than a fresh one, so only naming it rebuilds it."""
        name = rollback.spec.name
        record = self._whole_record(name)
        if not record or not all(covers(record.archs, arch) for arch in rollback.archs):
            return False
        self.progress.say(f"{name}, the rollback, is left as it is. `{COMMAND} build-all {name}` updates it.")
        return True

    def _make(self, builder: "Builder", plan: "Plan", inputs: str) -> None:
        from pcdet_env.workspace.deploy import deploy, secure_a_way_back

        name, built = plan.spec.name, builder.finish(plan)
        keys = {step.recipe.name: step.key for step in plan.steps}
        record = Record(plan.spec, plan.archs, (*plan.packages, *built), keys, inputs)
        prefix = self.workspace.current(name)
        if prefix and (current := self._keepable(name)) and same_contents(current, record):
            write_record(prefix, replace(current, inputs=inputs))
            self.progress.say(f"{name} is up to date: what changed does not affect it.")
            return
        builder.supplies.downloads.wait(plan.packages)
        secure_a_way_back(self.workspace, builder, record, self.machine)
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

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with exclusive(self.workspace, self.progress):
            for prefix in self.workspace.linked():
                if not (prefix / SEEN_WHOLE).exists():
                    from pcdet_env.workspace.install import protect_older_build  # imports rattler

                    protect_older_build(self.workspace, prefix)
            yield

    def _choose_named(self, spec: Spec) -> Choice:
        archs = self.constraints.archs
        if not archs and _shows_no_gpu(self.machine):
            archs = kept_archs(self.workspace, spec, has_gpus=False)
        return choose_named(spec, self.machine, archs)

    def _choose(self) -> Choice:
        asked = self.constraints
        if not asked.archs and not asked.names_versions and _shows_no_gpu(self.machine):
            asked = replace(asked, archs=archs_to_choose_by(self.workspace))
        return choose_or_search(self.machine, asked, self.progress.say)

    def _say_kept(self, goal: Goal, choice: Choice) -> None:
        if not self.constraints.archs and goal.archs != choice.archs:
            self.progress.say(
                f"{goal.spec.name} keeps the archs that this workspace was built for, and gets "
                f"{format_archs(goal.archs)}. `--arch` sets them exactly."
            )

    def named(self, specs: Sequence[Spec]) -> None:
        if self.constraints.names_versions or self.constraints.newest:
            raise UserError("A named environment has its versions already. Give either a name or versions.")
        with self._exclusive():
            choices = [(spec, self._choose_named(spec)) for spec in specs]
            for note in dict.fromkeys(note for _, choice in choices for note in choice.notes):
                self.progress.say(note)
            goals = []
            for spec, choice in choices:
                if not self._is_done(goal := self._goal(spec, choice)):
                    self._say_kept(goal, choice)
                    goals.append(goal)
            self._build(goals)

    def chosen(self) -> bool:
        """Builds the environment that fits, and its rollback. False if only a fallback came of it."""
        say, choice = self.progress.say, self._choose()
        if choice.env is None:
            raise UserError("\n".join(choice.reasons))
        say("\n".join([f"Machine: {self.machine}", choice.reasons[0], *choice.notes]))
        spare = choice.rollback.name if choice.rollback else "none"
        with self._exclusive():
            goal = self._goal(choice.env, choice)
            say(f"Archs: {format_archs(goal.archs)}. Rollback: {spare}.")
            goals = [] if self._is_done(goal) else [goal]
            if goals:
                self._say_kept(goal, choice)
            rollback = self._goal(choice.rollback, choice) if choice.rollback else None
            if rollback and not self._is_done(rollback) and not self._still_serves(rollback):
                goals.append(rollback)
            is_built = self._build(goals, rollback)
        if choice.fallback:
            say(f"Fell back to {choice.env.name}: no torch 2 environment fits. `{COMMAND} resolve` says why.")
        elif not is_built:
            say(
                f"Fell back to {spare}: {choice.env.name} failed, as shown above. "
                f"Enter it with `pixi shell -e {spare}`."
            )
        return is_built and not choice.fallback
