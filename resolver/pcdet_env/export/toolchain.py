"""The compilers and headers that wheels are built with, and the plan of their build.

A locked environment with the same Python and CUDA lends its pins, so that both get the very same packages.
Any other toolchain is solved once and kept in the cache, so that the next install compiles nothing.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing, short_digest
from pcdet_env.builder.plan import Plan, plan_steps
from pcdet_env.choice import facts
from pcdet_env.export.goal import Goal
from pcdet_env.export.labels import cuda_label
from pcdet_env.lock.lockfile import Lock, dumps, read_lock
from pcdet_env.lock.recipes import Recipe, render_recipes
from pcdet_env.lock.releases import recipes_for
from pcdet_env.lock.solve import Unsolvable, solve
from pcdet_env.lock.update import lock_path, require_current
from pcdet_env.model.package import Package
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.model.version import Version
from pcdet_env.store.cache import Cache

_NO_TORCH = Version("0")  # nothing here is built against torch, so no rule for a release of it holds
# The one recipe that is compiled against numpy. Built with numpy 2 it runs on both, but not the other way.
_USES_NUMPY = "sharedarray"


def _root() -> Path:
    return project.envs_folder().parent


def _related(cuda: Version | None) -> list[Spec]:
    """The locked environments with that toolkit. Those that share a toolchain give the same packages."""
    return [spec for spec in Specs(_root() / "envs").values() if spec.cuda == cuda]


def _locked(spec: Spec) -> Iterator[tuple[Package, ...]]:
    for other in _related(spec.cuda):
        if (other.python, other.gcc) == (spec.python, spec.gcc) and other.glibc <= spec.glibc:
            with suppress(UserError):  # a lock that the user is editing must not stop an install
                yield require_current(_root(), other).packages


def _requests(spec: Spec, recipes: Sequence[Recipe]) -> tuple[str, ...]:
    wanted = {
        *(need for recipe in recipes for need in (*recipe.build, *recipe.run, *recipe.test)),
        *(f"{compiler}_linux-64 {spec.gcc}.*" for compiler in ("gcc", "gxx")),
        f"python {spec.python}.*",
        f"python_abi {spec.python}.* *_cp{spec.python.tag}",  # not the free-threaded one
        "numpy >=2",
        f"sysroot_linux-64 <={spec.glibc}",
        f"__glibc =={spec.glibc}",
    }
    if spec.cuda:
        wanted |= {f"cuda-version {spec.cuda}.*", f"__cuda =={spec.cuda}"}
    return tuple(sorted(wanted))


def _solved(spec: Spec, recipes: Sequence[Recipe], cache: Cache) -> tuple[Package, ...]:
    requests = _requests(spec, recipes)
    path = cache.root / "toolchains" / f"{spec.name}-{short_digest(requests)}.lock"
    with cache.lock(path.name):
        with suppress(UserError):
            return read_lock(path).packages
        # With a related environment's compilers, ccache has most of the kernels already.
        related = [lock_path(_root(), other.name) for other in _related(spec.cuda)]
        keep = [package for lock in related if lock.exists() for package in read_lock(lock).packages]
        lock = Lock(requests, solve(requests, recipes, keep))
        cache.folder(path.parent.name)
        with replacing(cache.claim(path)) as partial:
            partial.write_text(dumps(lock), encoding="utf-8")
            cache.share(partial)
        return lock.packages


def _without_torch(recipe: Recipe) -> Recipe:
    """Its tests would download a second torch. The check in the user's environment takes their place."""
    return replace(recipe, test=(), is_tested=False) if "pytorch" in recipe.test else recipe


def _plan(
    spec: Spec, goal: Goal, folder: Path, recipes: Sequence[Recipe], offered: Sequence[Package]
) -> Plan:
    steps = plan_steps(folder, spec, goal.archs, recipes, offered)
    used = dict.fromkeys(package for step in steps for package in step.to_test)
    return Plan(spec, goal.archs, tuple(used), steps)


def _gcc_for(cuda: Version | None) -> Version:
    """A related environment's, or else the newest that nvcc accepts and that any environment has."""
    specs = _related(cuda) or Specs(_root() / "envs").values()
    newest = max(spec.gcc.major for spec in specs)
    return Version(str(min(newest, facts.toolkit(cuda).max_gcc) if cuda else newest))


def _plans_with(
    cuda: Version | None, goal: Goal, names: Sequence[str], folder: Path, cache: Cache
) -> list[Plan]:
    spec = Spec(
        f"{cuda_label(cuda)}-py{goal.python.tag}",
        _NO_TORCH,
        _gcc_for(cuda),
        goal.python,
        goal.glibc,
        cuda,
    )
    spec = replace(spec, recipes=recipes_for(spec, like=replace(spec, recipes=tuple(names))))
    recipes = list(map(_without_torch, render_recipes(folder, spec, goal.archs)))
    offered = next(_locked(spec), None) or _solved(spec, recipes, cache)
    if not any(package.name == "numpy" and package.version.startswith("1.") for package in offered):
        return [_plan(spec, goal, folder, recipes, offered)]
    apart = [recipe for recipe in recipes if recipe.folder.name == _USES_NUMPY]
    newer = replace(spec, name=f"{spec.name}-numpy2")
    return [
        _plan(spec, goal, folder, [recipe for recipe in recipes if recipe not in apart], offered),
        _plan(newer, goal, folder, apart, _solved(newer, apart, cache)),
    ]


def plans_for(goal: Goal, names: Sequence[str], recipes_folder: Path, cache: Cache) -> list[Plan]:
    """Plans that together build those recipes, with the best toolkit that the channel has."""
    failures = []
    for cuda in goal.toolkits:
        try:
            return _plans_with(cuda, goal, names, recipes_folder, cache)
        except Unsolvable as failure:
            failures.append(str(failure).partition("\n")[2])
    raise UserError(f"conda-forge has no compilers for {goal} on glibc {goal.glibc}:\n{failures[0]}")
