"""`install`: puts our wheels, and what OpenPCDet imports, into an environment that the user already has."""

import os
import shlex
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.log import Log, StepFailed
from pcdet_env.base.progress import Progress
from pcdet_env.check.probing import Prober
from pcdet_env.check.training import OPENPCDET_IMPORTS, SECONDS, check_python
from pcdet_env.export.environment import Contents, Environment, read_contents
from pcdet_env.export.goal import Goal, goal_of, keeping_archs
from pcdet_env.export.install_plan import InstallPlan, module_paths, plan_install, visible
from pcdet_env.export.labels import archs_in
from pcdet_env.export.packages import packages
from pcdet_env.export.session import Session, session
from pcdet_env.export.staging import Installer, Stage
from pcdet_env.export.transaction import Change, changing, unfinished
from pcdet_env.export.uninstall import recover
from pcdet_env.export.wheel_folder import fitting_set
from pcdet_env.export.wheel_set import WheelSet
from pcdet_env.model.arch import Arch
from pcdet_env.model.distributions import files_at
from pcdet_env.model.machine import Machine
from pcdet_env.store import uv
from pcdet_env.workspace.session import building, describe_failure

_INTERRUPTED = f"An install was interrupted. `{COMMAND} install` and `uninstall` both undo it first."
_NO_TORCHVISION = (
    "No torchvision that fits this torch was found. After `attach`, only the camera models need it. "
    "For those, install it from where torch came from."
)
_INDEX_ADVICE = "Check the network and pip's index settings (`pip config list`), or the versions named above."
_FOLDER_ADVICE = (
    "Add what is named above to the folder with `pip download`, or write it again with `wheels --numpy` "
    "and this environment's version."
)


def _require_changeable(environment: Environment) -> None:
    python = environment.python
    venv = f"Make a venv on top of it (`{python} -m venv --system-site-packages DIR`), and install into that."
    if environment.is_locked:
        raise UserError(
            f"{python} is a locked environment, which has it all. `{COMMAND} build-all` repairs it."
        )
    if environment.is_externally_managed and not environment.variables.get("PIP_BREAK_SYSTEM_PACKAGES"):
        raise UserError(f"{python} belongs to the system. {venv} Or set PIP_BREAK_SYSTEM_PACKAGES=1.")
    if not os.access(next(filter(Path.exists, (environment.site, *environment.site.parents))), os.W_OK):
        raise UserError(f"You may not write to {environment.site}. {venv}")


def _old_files(environment: Environment, plan: InstallPlan) -> dict[str, set[Path]]:
    old: dict[str, set[Path]] = defaultdict(set)
    for each in plan.leaving:
        old[each.name] |= each.files() | each.conda_files(environment.prefix)
    for module in plan.ours:
        # Builds and uninstalls leave files that no list names, and an old core_cc would be loaded.
        owner = next((each.name for each in plan.leaving if module in each.modules), module)
        old[owner].update(file for path in module_paths(environment.site, module) for file in files_at(path))
    return old


def apply_plan(
    change: Change, plan: InstallPlan, ours_in: Path, environment: Environment, installer: Installer
) -> None:
    stage = Stage(change.stage, installer, {})
    stage.add(plan.others)
    stage.add_own({wheel.name: wheel.version for wheel in plan.ours.values()}, ours_in)
    new = {each.name: stage.files_of(each, environment.site) for each in stage.added()}
    change.apply(new, _old_files(environment, plan))


@dataclass(frozen=True)
class Install:
    environment: Environment
    machine: Machine
    archs: tuple[Arch, ...]
    """Those that the user named."""
    wheel_folder: Path | None
    progress: Progress

    def _goal(self, contents: Contents) -> Goal:
        goal = goal_of(self.environment, contents, self.machine, self.archs)
        spconv = visible(self.environment).get("spconv")
        if self.archs or self.wheel_folder or not spconv:
            return goal
        return keeping_archs(goal, archs_in(spconv.version), self.machine)

    def _installer(self) -> Installer:
        options = []
        if self.wheel_folder:
            options = ["--no-config", "--no-index", "--offline", f"--find-links={self.wheel_folder.as_uri()}"]
        return Installer(self.environment.python, str(self.environment.version), options)

    def _wheel_set(self, goal: Goal, run: Session, stack: ExitStack) -> WheelSet:
        if self.wheel_folder:
            saved = fitting_set(self.wheel_folder, goal, self.machine)
            self.progress.say(f"Environment: {self.environment.python}, {replace(goal, archs=saved.archs)}")
            return saved
        from pcdet_env.export.building import BuiltWheels

        self.progress.say("\n".join([f"Environment: {self.environment.python}, {goal}", *goal.notes]))
        builder = stack.enter_context(building(run.workspace, run.progress))
        built = BuiltWheels(goal, builder, run.scratch / "wheels", is_compressed=False)
        if names := built.to_compile():
            self.progress.say(f"Build{f' with nvcc {built.cuda}' if built.cuda else ''}: {', '.join(names)}")
        return built

    def _check(self, wheel_set: WheelSet, has_torchvision: bool, run: Session) -> str:
        environment = self.environment
        prober = Prober(
            [environment.python], environment.variables, run.scratch, SECONDS, name=str(environment.prefix)
        )
        modules = [module for module in OPENPCDET_IMPORTS if module != "torchvision" or has_torchvision]
        log = Log(run.workspace.folder / "check.log")
        log.path.unlink(missing_ok=True)
        try:
            with self.progress.step("Checking"):
                return check_python(prober, self.machine, wheel_set.archs, log, modules).summary
        except StepFailed as failure:
            raise UserError(describe_failure(failure, log)) from None

    def _carry_out(self, plan: InstallPlan, wheel_set: WheelSet, has_torchvision: bool, run: Session) -> str:
        """Returns the check's summary."""
        environment, count = self.environment, len(plan.ours) + len(plan.others)
        folder = wheel_set.provide(plan.ours) if plan.ours else run.scratch
        try:
            with changing(environment.site) as change:
                if count:
                    with self.progress.step(f"Installing {count} packages"):
                        apply_plan(change, plan, folder, environment, self._installer())
                return self._check(wheel_set, has_torchvision, run)
        except BaseException:
            self.progress.end_steps()
            self.progress.say(
                _INTERRUPTED if unfinished(environment.site) else "The environment is as it was."
            )
            raise

    def _run(self, run: Session, stack: ExitStack, dry_run: bool) -> None:
        environment, say = self.environment, self.progress.say
        modules = [*packages().imported, *packages().built_if_lacking, "torchvision"]
        contents = read_contents(environment, modules)
        wheel_set = self._wheel_set(self._goal(contents), run, stack)
        plan = plan_install(environment, contents, wheel_set, self._installer(), run.scratch / "plan")
        say("\n".join(plan.lines()) or "Everything is in place.")
        has_torchvision = "torchvision" in {*contents.working, *plan.others}
        python = shlex.quote(str(environment.python))
        if dry_run:
            say("This was a dry run: nothing was built or changed.")
        else:
            say(f"{environment.prefix} is ready, {self._carry_out(plan, wheel_set, has_torchvision, run)}.")
            say(f"To run a checkout there: {COMMAND} attach PATH --python {python}")
        if not has_torchvision:
            say(_NO_TORCHVISION)

    def run(self, dry_run: bool = False) -> None:
        _require_changeable(self.environment)
        with session(self.environment.site, self.progress) as run, ExitStack() as stack:
            if not dry_run:
                recover(self.environment, self.progress)
            elif unfinished(self.environment.site):
                raise UserError(_INTERRUPTED)
            try:
                self._run(run, stack, dry_run)
            except uv.UvFailed as failure:
                advice = _FOLDER_ADVICE if self.wheel_folder else _INDEX_ADVICE
                raise UserError(f"The packages cannot be installed:\n{failure}\n{advice}") from None
