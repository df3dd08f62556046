"""Builds whatever packages of a plan the cache lacks, each as soon as those that it needs are there."""

import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.log import Log, StepFailed
from pcdet_env.base.progress import Progress
from pcdet_env.base.waiting import holding
from pcdet_env.builder import costs
from pcdet_env.builder.jobs import job_count
from pcdet_env.builder.package_test import run_package_tests
from pcdet_env.builder.plan import Plan, Step, make_plan
from pcdet_env.builder.rattler_build import RecipeRun, write_inputs
from pcdet_env.builder.slots import Slots
from pcdet_env.failures.explain import explain_text
from pcdet_env.lock.recipes import LEFTOVERS
from pcdet_env.model.arch import Arch
from pcdet_env.model.package import Package
from pcdet_env.model.spec import Spec
from pcdet_env.store.cache import Cache
from pcdet_env.store.supplies import Supplies

_ENOUGH_THREADS = 1024  # one for each step, since steps wait for each other; they start only when needed


class RecipeFailed(StepFailed):
    def __init__(self, step: Step, failure: StepFailed) -> None:
        super().__init__(str(failure), failure.output)
        self.key = step.key


class Builder:
    def __init__(self, root: Path, scratch: Path, log: Log, progress: Progress) -> None:
        try:
            self._slots = Slots(job_count(), scratch / "slots")
        except ValueError as error:
            raise UserError(str(error)) from None
        self.cache, self.log, self.progress = Cache.open(), log, progress
        self.supplies = Supplies(self.cache, log.children, progress)
        self._root, self._scratch = root, scratch
        # Keys must describe what is built even if a recipe is edited or pulled meanwhile.
        self.recipes_folder = scratch / "recipes"
        shutil.copytree(root / "recipes", self.recipes_folder, ignore=shutil.ignore_patterns(*LEFTOVERS))
        self._pool = ThreadPoolExecutor(_ENOUGH_THREADS)
        self._started: dict[str, list[Future[Package]]] = {}

    def close(self) -> None:
        self.progress.end_steps()
        self._slots.close()
        self.log.children.stop()
        self.supplies.close()

    def plan(self, spec: Spec, archs: Sequence[Arch]) -> Plan:
        return make_plan(self._root, self.recipes_folder, spec, archs)

    def start(self, plans: Sequence[Plan]) -> None:
        """Checks the disk, says how long it will take, and sets all downloads and builds going."""
        steps = {step.key: step for plan in reversed(plans) for step in plan.steps}
        cached = {key: package for key in steps if (package := self.cache.built(key))}
        lacking = [step for key, step in steps.items() if key not in cached]
        locked = list(dict.fromkeys(package for plan in plans for package in plan.packages))
        jobs = self._slots.jobs
        costs.require_space(self.cache, [*cached.values(), *locked], lacking, jobs)
        if lacking:
            minutes = max(1, round(costs.expected_total_seconds(plans, set(cached), jobs) / 60))
            self.progress.say(
                f"Packages to build: {len(lacking)}, in about {minutes} min with MAX_JOBS={jobs}. "
                f"Log: {self.log.path}"
            )
        for plan in plans:
            for step in plan.steps:
                if step.key not in cached:
                    self.supplies.sources(step.recipe)
                    self.supplies.downloads.start((*step.to_build, *step.to_test))
            self.supplies.downloads.start(plan.packages)
        self._pool.submit(self.supplies.download, locked)  # a failure is raised by what needs the package
        self._start_steps(plans, cached)

    def _start_steps(self, plans: Sequence[Plan], cached: dict[str, Package]) -> None:
        by_key: dict[str, Future[Package]] = {}
        for plan in plans:
            by_name: dict[str, Future[Package]] = {}
            for step in plan.steps:
                if step.key in cached:
                    future = self._pool.submit(cached.__getitem__, step.key)
                else:
                    needs = [by_name[name] for name in step.after]
                    future = self._pool.submit(
                        self._make, step, len(by_key), plan.packages, needs, by_key.get(step.key)
                    )
                by_key[step.key] = by_name[step.recipe.name] = future
            self._started[plan.spec.name] = list(by_name.values())

    def finish(self, plan: Plan) -> list[Package]:
        """The packages of a started plan, in its order. A failure is raised as soon as it happens."""
        futures = self._started[plan.spec.name]
        done, _ = wait(futures, return_when=FIRST_EXCEPTION)
        return [future.result() for future in futures if future in done]

    def _make(
        self,
        step: Step,
        rank: int,
        locked: Sequence[Package],
        needs: Sequence[Future[Package]],
        same_in_earlier_plan: Future[Package] | None,
    ) -> Package:
        # Any other failure may be the earlier plan's own, such as a download of its torch.
        if same_in_earlier_plan and isinstance(same_in_earlier_plan.exception(), RecipeFailed | None):
            return same_in_earlier_plan.result()
        local = [need.result() for need in needs]
        self.supplies.verify(local)
        # Of several runs that share a cache, one builds and the others take its package.
        waiting = f"Waiting for another run that is building {step.recipe.name}"
        with holding(self.cache.lock(step.key), self.progress, waiting):
            package = self.cache.built(step.key)
            while not package:
                package = self._attempt(step, rank, [*locked, *local])
            return package

    def _attempt(self, step: Step, rank: int, offered: list[Package]) -> Package | None:
        """None if memory ran out and there are now fewer jobs."""
        sources = self.supplies.sources(step.recipe).result()
        self.supplies.fetch(step.to_build)
        name = step.recipe.name
        with tempfile.TemporaryDirectory(dir=self._scratch, prefix="", ignore_cleanup_errors=True) as folder:
            run = RecipeRun(Path(folder), self.cache, self.log, step, sources, offered)
            try:
                with (
                    self._slots.held(rank) as jobs,
                    self.progress.step(f"Building {name}", costs.expected_seconds(step, jobs)) as advance,
                ):
                    package, file, cost = run.build(jobs, self._slots.makeflags, advance)
                self.log.write(
                    f"{name}: {cost.cpu_seconds:.0f} CPU s, largest process {cost.peak_bytes / 1e9:.2f} GB"
                )
                self.supplies.fetch(step.to_test)
                self.cache.store(package, file)
                if step.recipe.is_tested:
                    with self._slots.held(rank) as jobs, self.progress.step(f"Testing {name}"):
                        prefix = Path(folder, "test")
                        run_package_tests(
                            package, step.recipe.test, offered, prefix, run.env, self.cache, self.log
                        )
            except StepFailed as failure:
                causes = explain_text(failure.output).causes
                if jobs == 1 or all(cause.id != "compiler-oom" for cause in causes):
                    raise RecipeFailed(step, failure) from None
                self._slots.reduce_to(jobs // 2)
                self.progress.say(
                    f"A compiler was killed for lack of memory. Retrying with MAX_JOBS={self._slots.jobs}."
                )
                return None
            self.cache.register(step.key, package)
            return package

    def export(self, step: Step, offered: list[Package], folder: Path) -> None:
        self.supplies.fetch(step.to_test)
        folder.mkdir(parents=True, exist_ok=True)
        write_inputs(folder, self.cache, step, self.supplies.sources(step.recipe).result(), offered)
