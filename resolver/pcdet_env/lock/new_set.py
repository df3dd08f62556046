"""Makes an environment from the best of the channel's torch builds that fits and solves."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rattler import MatchSpec

from pcdet_env.base.documents import plain
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import write_text
from pcdet_env.choice import facts
from pcdet_env.choice.candidates import OLDEST_GLIBC, candidate
from pcdet_env.choice.choose import rank
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.ours import DEFAULT
from pcdet_env.choice.rules import fits, obstacles
from pcdet_env.choice.target import Target
from pcdet_env.lock import releases, upstream
from pcdet_env.lock.offers import offered, torch_archs
from pcdet_env.lock.solve import Unsolvable
from pcdet_env.lock.torchvision import without_cpu_torch
from pcdet_env.lock.update import write_lock
from pcdet_env.model.package import UPSTREAM, Package, spec_name
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.model.version import Version

_GLIBCS = (Version("2.28"), OLDEST_GLIBC)  # those that conda-forge builds against
_MOST_TRIES = 12  # each costs a download and a few solves


def _versions(build: Package) -> tuple[Version, Version, Version] | None:
    """torch, CUDA and Python of pytorch-2.8.0-cuda129_mkl_py313_he100a2c_300."""
    found = re.match(r"cuda(\d\d)(\d).*py3(\d\d?)(?:_|h[0-9a-f]{7})", build.build)
    if build.name != "pytorch" or not found or not re.fullmatch(r"[\d.]+", build.version):
        return None
    return Version.parse(build.version), Version(f"{found[1]}.{found[2]}"), Version(f"3.{found[3]}")


def _torchvisions(torch: Package, python: Version, builds: Sequence[Package]) -> Iterator[str]:
    """Requests for the newest CUDA build and the newest CPU build that go with that torch."""
    record = upstream.to_record(torch, upstream.download_url(torch))
    tag = f"py{python.tag}"
    for flavour in (torch.build.partition("_")[0], "cpu"):
        for build in (each for each in builds if each.name == "torchvision"):
            needs = [need for need in without_cpu_torch(build).depends if spec_name(need) == "pytorch"]
            is_ours = build.build.startswith(flavour) and tag in build.build
            if is_ours and all(MatchSpec(need).matches(record) for need in needs):
                yield f"torchvision =={build.version} {build.build}"
                break


def _completed(spec: Spec, torch: Package, specs: Specs) -> Spec:
    recipes = releases.recipes_for(spec, like=specs.named(DEFAULT))
    packages = (f"pytorch =={spec.torch} {torch.build.partition('_')[0]}*", *releases.packages_for(spec))
    python = f"-py{spec.python.tag}"
    longest = re.sub(r"^torch\d+", f"torch{str(spec.torch).replace('.', '-')}", spec.name) + python
    name = next((each for each in (spec.name, spec.name + python, longest) if each not in specs.names), None)
    if name is None:
        raise UserError(f"envs/{longest}.yaml is in the way. Rename or delete it, then rerun.")
    archs = torch_archs(torch)
    return replace(spec, name=name, torch_archs=archs, recipes=recipes, packages=packages)


def _write_spec(root: Path, spec: Spec) -> None:
    values = {key: value for key, value in plain(spec).items() if value and key not in ("name", "packages")}
    lines = [f"{key}: {json.dumps(value)}" for key, value in values.items()]
    lines += ["packages:", *(f"  - {request}" for request in spec.packages)]
    write_text(root / "envs" / f"{spec.name}.yaml", "\n".join(["# Found by `resolve`.", *lines, ""]))


def _in_brief(error: Unsolvable) -> str:
    """The requests that the solver's explanation starts from, and the missing package if there is one."""
    stuck = re.findall(r"(?:because of: |^[├└]─ )([a-z]\S+) .*cannot be installed", str(error), re.MULTILINE)
    missing = set(re.findall(r"─ (\w.+), for which no candidates", str(error)))
    lack = f" for lack of {missing.pop()}" if len(missing) == 1 else ""
    return f"{' with '.join(dict.fromkeys(stuck)) or 'it'} does not solve{lack}"


def _lock(root: Path, spec: Spec, target: Target) -> Spec:
    """Locks for the oldest glibc that solves. An attempt that fails leaves the lock as it was."""
    attempts = [each for glibc in _GLIBCS if fits(each := replace(spec, glibc=glibc), target)]
    for number, attempt in enumerate(attempts):
        try:
            write_lock(root, attempt, update=True)
        except Unsolvable:
            if number == 0:
                raise
            break
        _write_spec(root, spec := attempt)
    return spec


def _ranked_candidates(
    builds: Sequence[Package], target: Target, constraints: Constraints
) -> list[tuple[Spec, Package]]:
    """Each torch build with each toolkit that can serve it, best first."""
    torches = {versions: each for each in reversed(builds) if (versions := _versions(each))}
    compilers = {Version.parse(each.version).series for each in builds if each.name == "cuda-nvcc"}
    sets = {}
    for (torch, own, python), build in torches.items():
        for cuda in sorted({own, *compilers}):
            # A later toolkit of the same major version runs that torch and builds extensions for it.
            serves = own <= cuda and own.major == cuda.major
            if serves and (spec := candidate(torch, cuda, python, target, constraints)):
                sets[replace(spec, torch_cuda=None if cuda == own else own)] = build
    # Each sort keeps the order of equals, so the last one decides first.
    latest_first = sorted(sets, key=lambda spec: (spec.torch, spec.python), reverse=True)
    ranked = rank(latest_first, target, constraints.newest)
    with_own_toolkit = [spec for spec in ranked if not spec.torch_cuda]
    with_later_toolkit = [spec for spec in ranked if spec.torch_cuda]
    ranked = with_own_toolkit + sorted(with_later_toolkit, key=lambda spec: facts.toolkit(spec.cuda).version)
    return [(spec, sets[spec]) for spec in ranked]


def lock_new_set(root: Path, specs: Specs, target: Target, constraints: Constraints) -> Spec:
    builds = offered("pytorch >=2 cuda*", "torchvision", "cuda-nvcc")
    candidates = _ranked_candidates(builds, target, constraints)
    lost = []
    for bare_spec, torch in candidates[:_MOST_TRIES]:
        spec = _completed(bare_spec, torch, specs)
        why = "; ".join(obstacles(spec, target))
        for torchvision in () if why else _torchvisions(torch, spec.python, builds):
            try:
                return _lock(root, replace(spec, packages=(*spec.packages, torchvision)), target)
            except Unsolvable as error:
                why = _in_brief(error)
        why = why or "there is no torchvision for it"
        lost.append(f"{UPSTREAM}'s torch {spec.torch} with CUDA {spec.cuda} and Python {spec.python}: {why}.")
    if len(candidates) > _MOST_TRIES:
        lost.append(f"{len(candidates) - _MOST_TRIES} more were not tried. Narrow --torch, or give --newest.")
    held = dict.fromkeys(f"{each[0]} (CUDA {each[1]})" for each in map(_versions, builds) if each)
    raise UserError(
        "\n".join(lost) or f"{UPSTREAM} has no such set that fits. It has torch {', '.join(held)}."
    )
