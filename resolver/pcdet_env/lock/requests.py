"""Collects all that a lock must hold: the spec's packages, OpenPCDet's, and each recipe's requirements."""

from collections.abc import Sequence
from pathlib import Path

from pcdet_env.lock.recipes import Recipe
from pcdet_env.model.package import spec_name
from pcdet_env.model.spec import Spec, read_list


def requests_for(root: Path, spec: Spec, recipes: Sequence[Recipe]) -> tuple[str, ...]:
    """Match specs, among them the virtual packages that the solve assumes."""
    wanted = {
        *(line.replace("{gcc}", str(spec.gcc)) for line in read_list(root / "envs" / "common.txt")),
        *spec.packages,
        *(requirement for recipe in recipes for requirement in (*recipe.build, *recipe.run, *recipe.test)),
        *(f"{recipe.name} =={recipe.version}" for recipe in recipes),
        f"python {spec.python}.*",
        f"__glibc =={spec.glibc}",
    }
    if spec.cuda:
        wanted |= {f"cuda-version {spec.cuda}.*", f"__cuda =={spec.cuda}"}
    narrowed = {spec_name(request) for request in wanted if request != spec_name(request)}
    return tuple(sorted(wanted - narrowed))
