"""Estimates the time and the disk space that a build needs."""

import functools
import shutil
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import tomllib

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder
from pcdet_env.base.invocation import COMMAND
from pcdet_env.builder.plan import Plan, Step
from pcdet_env.model.package import Package
from pcdet_env.store.cache import Cache
from pcdet_env.store.sources import sources_folder
from pcdet_env.store.unpacked import unpacked_folder

_MOST_USEFUL_JOBS = 12  # beyond that, a recipe takes as long as its largest file
_UNPACKED_PER_BYTE = 3.5  # of conda-forge's packages in our locks
_COPIED_PER_BYTE = 0.4  # the files that each prefix has its own copy of


@functools.cache
def _cost(name: str) -> dict[str, float]:
    table = tomllib.loads(Path(__file__).with_name("costs.toml").read_text("utf-8"))
    return dict(table["default"] | table.get(name, {}))


def expected_seconds(step: Step, jobs: int) -> float:
    cost = _cost(step.recipe.name)
    compiling = cost["compile"] + cost["per_arch"] * len(step.archs)
    return cost["seconds"] + compiling / min(jobs, _MOST_USEFUL_JOBS)


def expected_total_seconds(plans: Sequence[Plan], cached: Container[str], jobs: int) -> float:
    """The longest chain of steps that wait for each other, or all the work shared out, if that is more."""
    work, longest = {}, 0.0
    for plan in plans:
        ends: dict[str, float] = {}
        for step in plan.steps:
            if step.key not in cached:
                work[step.key] = expected_seconds(step, 1)
                begins = max((ends.get(name, 0) for name in step.after), default=0)
                ends[step.recipe.name] = begins + expected_seconds(step, jobs)
        longest = max([longest, *ends.values()])
    return max(longest, sum(work.values()) / jobs)


def require_space(
    cache: Cache, packages: Iterable[Package], steps: Iterable[Step] = (), at_once: int = 1
) -> None:
    """`steps` are those still to build."""
    in_cache = in_home = 0.0
    build_folders = []
    for package in set(packages):
        in_cache += 0 if cache.path(package).exists() else package.size
        is_unpacked = (unpacked_folder() / package.stem).exists()
        in_home += package.size * (_COPIED_PER_BYTE + (0 if is_unpacked else _UNPACKED_PER_BYTE))
    for step in steps:
        cost = _cost(step.recipe.name)
        has_sources = sources_folder(cache, step.recipe.folder).exists()
        in_cache += 1e9 * (cost["package"] + (0 if has_sources else cost["sources"]))
        in_home += 1e9 * cost["unpacked"]
        build_folders.append(1e9 * (cost["sources"] + cost["package"] + cost["unpacked"]))
    places = [
        (cache.root, "PCDET_ENV_CACHE", in_cache),
        (home_folder(), "PCDET_ENV_HOME", in_home + sum(sorted(build_folders)[-at_once:])),
    ]
    by_disk: Counter[int] = Counter()
    for folder, _, size in places:
        by_disk[folder.stat().st_dev] += int(size)
    for folder, _, size in places:
        disk = folder.stat().st_dev
        if size and (free := shutil.disk_usage(folder).free) < by_disk[disk]:
            variables = " and ".join(variable for other, variable, _ in places if other.stat().st_dev == disk)
            raise UserError(
                f"This needs about {by_disk[disk] / 1e9:.2f} GB on the disk of {folder}, which has "
                f"{free / 1e9:.2f} GB free. Free some (`{COMMAND} prune`), "
                f"or set {variables} to a larger disk."
            )
