"""Sets of torch, CUDA, gcc and Python that have no spec yet, judged by the same rules as those that do."""

from pcdet_env.choice import facts
from pcdet_env.choice.constraints import Constraints, VersionConstraint
from pcdet_env.choice.rules import fits
from pcdet_env.choice.target import Target
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version

OLDEST_GLIBC = Version("2.17")
# More than will be released while these facts hold.
_TORCHES = [Version(f"2.{minor}.{patch}") for minor in range(30) for patch in range(4)]
_PYTHONS = [Version(f"3.{minor}") for minor in range(20)]


def _is_allowed(what: str, version: Version, constraints: Constraints) -> bool:
    constraint: VersionConstraint | None = getattr(constraints, what)
    return VersionConstraint("", facts.recipes_accept(what)).admits(version) and (
        not constraint or constraint.admits(version)
    )


def at_best(name: str, torch: Version, cuda: Version, python: Version) -> Spec:
    """A set of which only the versions are known. Its torch is taken to hold every arch of nvcc."""
    toolkit = facts.toolkit(cuda)
    archs = tuple(sorted(toolkit.targets))
    return Spec(name, torch, Version(str(toolkit.max_gcc)), python, OLDEST_GLIBC, cuda, torch_archs=archs)


def candidate(
    torch: Version, cuda: Version, python: Version, target: Target, constraints: Constraints
) -> Spec | None:
    """The set, if it could fit."""
    versions = {"torch": torch, "cuda": cuda, "python": python}
    if cuda not in facts.toolkits() or not all(_is_allowed(*each, constraints) for each in versions.items()):
        return None
    spec = at_best(f"torch{torch.tag}-cu{cuda.tag}", torch, cuda, python)
    return spec if fits(spec, target) else None


def could_exist(target: Target, constraints: Constraints) -> bool:
    """Whether any channel could hold a set for these constraints. Hopeless ones are answered offline."""
    torch = next((each for each in _TORCHES if _is_allowed("torch", each, constraints)), None)
    python = next((each for each in _PYTHONS if _is_allowed("python", each, constraints)), None)
    if not (torch and python):
        return False
    return any(candidate(torch, cuda, python, target, constraints) for cuda in facts.toolkits())
