"""Asks py-rattler for the packages that meet a set of requests."""

import asyncio
import re
from collections.abc import Iterable, Sequence

import rattler
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from pcdet_env.base.errors import UserError
from pcdet_env.base.redact import redact
from pcdet_env.lock import upstream
from pcdet_env.lock.recipes import Recipe
from pcdet_env.model.package import LOCAL, UPSTREAM, Package

# The solver repeats this line for every build of a package: dozens of times for Python. One is enough.
_SAME_CONFLICT = re.compile(
    r"(?:^.*, which conflicts with the versions reported above\.\n)+(^.*, which conflicts .*)", re.M
)


class Unsolvable(UserError):
    """The channel offers no set of packages that meets the requests."""


def _stand_in(recipe: Recipe) -> Package:
    """Keeps the channel's own package of that name out, and brings the recipe's dependencies in."""
    file = f"{recipe.name}-{recipe.version}-0.conda"
    return Package(
        recipe.name, recipe.version, "0", 0, LOCAL, "linux-64", file, "0" * 64, 0, depends=recipe.run
    )


def _virtual(request: str) -> rattler.GenericVirtualPackage:
    name, _, version = request.partition(" ==")
    return rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")


def _match_spec(request: str) -> rattler.MatchSpec:
    try:
        spec = rattler.MatchSpec(request)
    except InvalidMatchSpecError as error:
        raise UserError(
            f"{redact(request)!r} is not a package spec ({error}). Write it like 'numpy <2'."
        ) from None
    if "::" in request or "/" in request:
        raise UserError(
            f"{redact(request)!r} names a channel or file. Packages come from {UPSTREAM}, by name."
        )
    return spec


def solve(
    requests: Sequence[str],
    recipes: Sequence[Recipe] = (),
    keep: Iterable[Package] = (),
    pinned: Iterable[Package] = (),
) -> tuple[Package, ...]:
    """`keep` stay unless the requests rule them out; `pinned` stay in any case."""
    virtual = [request for request in requests if request.startswith("__") and " ==" in request]
    specs = [_match_spec(request) for request in requests if request not in virtual]
    fixed = {package.name: package for package in (*pinned, *map(_stand_in, recipes))}
    favoured = {package.name: package for package in keep if package.name not in fixed}

    def records(packages: Iterable[Package]) -> list[rattler.RepoDataRecord]:
        return [upstream.to_record(package, upstream.download_url(package)) for package in packages]

    try:
        solved = asyncio.run(
            rattler.solve(
                [UPSTREAM],
                specs,
                gateway=upstream.gateway(),
                platforms=["linux-64", "noarch"],
                locked_packages=records(favoured.values()),
                pinned_packages=records(fixed.values()),
                virtual_packages=list(map(_virtual, ["__unix ==0", "__linux ==4.18", *virtual])),
            )
        )
    except SolverError as error:
        why = _SAME_CONFLICT.sub(r"\1", str(error))
        raise Unsolvable(
            f"No set of packages fits. Loosen or drop a request that this names:\n{why}"
        ) from None
    except GatewayError as error:
        raise upstream.unreadable(error) from None
    local = {recipe.name for recipe in recipes}
    return tuple(upstream.from_record(record) for record in solved if record.name.normalized not in local)
