"""Writes, updates and checks the locks of a workspace."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import write_text
from pcdet_env.base.invocation import COMMAND
from pcdet_env.lock.lockfile import Lock, dumps, read_lock
from pcdet_env.lock.recipes import Recipe, render_recipes
from pcdet_env.lock.requests import requests_for
from pcdet_env.model.arch import Arch
from pcdet_env.model.package import Package, closure, spec_name
from pcdet_env.model.spec import Spec, Specs

_ANY_ARCH = [Arch(8, 0)]  # requirements do not depend on the archs, but recipes need some to render


def lock_path(root: Path, name: str) -> Path:
    return root / "envs" / f"{name}.lock"


def dependency_map(packages: Sequence[Package], recipes: Sequence[Recipe]) -> dict[str, tuple[str, ...]]:
    return {package.name: package.depends for package in packages} | {each.name: each.run for each in recipes}


def _shared_toolchain(root: Path, spec: Spec, recipes: Sequence[Recipe]) -> list[Package]:
    """The other environment's packages that the recipes of both are built with."""
    if not spec.toolchain_from:
        return []
    other = Specs(root / "envs").named(spec.toolchain_from)
    packages = read_lock(lock_path(root, other.name)).packages
    shared = [recipe for recipe in recipes if recipe.folder.name in other.recipes]
    names = closure((need for recipe in shared for need in recipe.build), dependency_map(packages, shared))
    return [package for package in packages if package.name in names]


def mismatches(root: Path, spec: Spec, recipes: Sequence[Recipe], lock: Lock) -> list[str]:
    """Why the lock no longer serves the spec, if it does not. Needs no network."""
    from rattler import MatchSpec

    from pcdet_env.lock.upstream import download_url, to_record

    wanted = set(requests_for(root, spec, recipes))
    problems = [f"`{request}` is new" for request in sorted(wanted - set(lock.requests))]
    problems += [f"`{request}` is no longer asked for" for request in sorted(set(lock.requests) - wanted)]
    records = {package.name: to_record(package, download_url(package)) for package in lock.packages}
    local = {recipe.name for recipe in recipes}
    for need in sorted({*lock.requests, *(need for package in lock.packages for need in package.depends)}):
        name = spec_name(need)
        if name.startswith("__") or name in local:
            continue
        if name not in records or not MatchSpec(need).matches(records[name]):
            problems.append(f"no locked package meets `{need}`")
    if drifted := [each.name for each in _shared_toolchain(root, spec, recipes) if each not in lock.packages]:
        problems.append(f"{', '.join(drifted)} must be the same as in {spec.toolchain_from}")
    return problems


def require_current(root: Path, spec: Spec, recipes: Sequence[Recipe] | None = None) -> Lock:
    lock = read_lock(lock_path(root, spec.name))
    recipes = recipes or render_recipes(root / "recipes", spec, _ANY_ARCH)
    if problems := mismatches(root, spec, recipes, lock):
        raise UserError(
            f"envs/{spec.name}.lock no longer matches its spec and recipes: {'; '.join(problems)}. "
            f"Run `{COMMAND} lock {spec.name}`."
        )
    return lock


def _changes(old: Sequence[Package], new: Sequence[Package]) -> Iterator[str]:
    before, after = ({each.name: f"{each.version} {each.build}" for each in side} for side in (old, new))
    for name in sorted(before | after):
        if name not in before:
            yield f"+ {name} {after[name]}"
        elif name not in after:
            yield f"- {name} {before[name]}"
        elif before[name] != after[name]:
            yield f"~ {name} {before[name]} -> {after[name]}"


def write_lock(
    root: Path, spec: Spec, update: bool = False, add: Sequence[str] = ()
) -> tuple[Lock, list[str]]:
    """Solves and writes one lock, keeping its pins unless `update`. Returns it with what changed."""
    from pcdet_env.lock.manifest import add_environment
    from pcdet_env.lock.solve import solve
    from pcdet_env.lock.spec_file import add_packages
    from pcdet_env.lock.torchvision import cpu_torchvision

    path = lock_path(root, spec.name)
    try:
        old = read_lock(path).packages
    except UserError:
        if path.exists() and not update:
            raise
        old = ()
    add = [" ".join(request.split()) for request in add]
    replaced = set(map(spec_name, add))
    kept_requests = [request for request in spec.packages if spec_name(request) not in replaced]
    spec = replace(spec, packages=(*kept_requests, *add))
    recipes = render_recipes(root / "recipes", spec, _ANY_ARCH)
    requests = requests_for(root, spec, recipes)
    # Whatever else two related environments have in common is downloaded and stored once.
    related = read_lock(lock_path(root, spec.toolchain_from)).packages if spec.toolchain_from else ()
    pinned = _shared_toolchain(root, spec, recipes)
    pinned += cpu_torchvision(spec, () if update else old)
    if add and not update:
        pinned += [package for package in old if package.name not in replaced]
    lock = Lock(requests, solve(requests, recipes, keep=(*related, *(() if update else old)), pinned=pinned))
    if add:
        add_packages(path.with_suffix(".yaml"), add)
    write_text(path, dumps(lock))
    add_environment(root, spec.name)
    return lock, list(_changes(old, lock.packages)) if old else []


def _with_followers(named: Sequence[Spec], specs: Specs) -> list[Spec]:
    """An environment that pins another's toolchain comes after that one, and changes with it."""
    followers = [spec for spec in specs.values() if specs.get(spec.toolchain_from or "") in named]
    return sorted({*named, *followers}, key=lambda spec: (bool(spec.toolchain_from), spec.name))


def check_locks(root: Path, names: Sequence[str]) -> Iterator[str]:
    """No names means all. Yields each name once its lock has passed."""
    specs = Specs(root / "envs")
    for spec in _with_followers(list(map(specs.named, names or specs.names)), specs):
        require_current(root, spec)
        yield spec.name


def write_locks(
    root: Path, names: Sequence[str], update: bool, add: Sequence[str]
) -> Iterator[tuple[str, Lock, list[str]]]:
    """No names means all. Yields each name with its lock and what changed."""
    specs = Specs(root / "envs")
    named = list(map(specs.named, names or specs.names))
    for spec in _with_followers(named, specs):
        # An environment that only follows another's toolchain changes no more than it must.
        lock, changes = write_lock(root, spec, update, add) if spec in named else write_lock(root, spec)
        yield spec.name, lock, changes
