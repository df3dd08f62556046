"""What `install` would add to an environment, and what would have to go."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.export import needs
from pcdet_env.export.environment import Contents, Environment
from pcdet_env.export.labels import is_ours
from pcdet_env.export.packages import packages
from pcdet_env.export.staging import Installer, Stage, pins
from pcdet_env.export.wheel_set import Wheel, WheelSet
from pcdet_env.model.distributions import Distribution, distributions_in, requirements_in
from pcdet_env.store.uv import UvFailed

_NEVER_CHANGED = ("torch", "numpy")


@dataclass(frozen=True)
class InstallPlan:
    ours: dict[str, Wheel]
    """By module. Those that are in place already are left out."""
    others: dict[str, str]
    leaving: list[Distribution]

    def lines(self) -> Iterator[str]:
        groups = {
            "Install": [f"{wheel.name} {wheel.version}" for wheel in self.ours.values()],
            "Add": [f"{name} {version}" for name, version in self.others.items()],
            "Set aside": [f"{each.name} {each.version}".strip() for each in self.leaving],
        }
        yield from (f"{title}: {', '.join(items)}" for title, items in groups.items() if items)


def visible(environment: Environment) -> dict[str, Distribution]:
    """Of two with one name, the one that comes first on sys.path."""
    return {each.name: each for each in reversed(distributions_in(*environment.path))}


def module_paths(folder: Path, module: str) -> list[Path]:
    """The package, module files and bundled libraries by that name."""
    return [
        path for pattern in ("", ".py", ".libs", ".so", ".*.so") for path in folder.glob(module + pattern)
    ]


def _providers(distributions: Iterable[Distribution], module: str) -> list[Distribution]:
    variant = re.compile(rf"{module.replace('_', '-')}(-cu\d+)?", re.IGNORECASE)
    return [each for each in distributions if variant.fullmatch(each.name) or module in each.modules]


def _is_intact(distribution: Distribution) -> bool:
    hashed = [distribution.site / name for name, digest in distribution.record.items() if digest]
    return bool(hashed) and all(map(distribution.wrote, hashed))


def _is_in_place(wheel: Wheel, providers: list[Distribution]) -> bool:
    return [Wheel(each.name, each.version) for each in providers] == [wheel] and _is_intact(providers[0])


def _wanted(wheel_set: WheelSet, contents: Contents, everywhere: Iterable[Distribution]) -> dict[str, Wheel]:
    with_ours = {module for each in everywhere if is_ours(each.version) for module in each.modules}
    users_own = (packages().built_if_lacking.keys() & contents.working) - with_ours
    return {module: wheel for module, wheel in wheel_set.wheels.items() if module not in users_own}


def _require_not_hidden(environment: Environment, modules: Iterable[str]) -> None:
    path = environment.path
    for folder in path[: path.index(environment.site)] if environment.site in path else ():
        for found in (found for module in modules for found in module_paths(folder, module)):
            if found.suffix in (".py", ".so") or (found / "__init__.py").exists():
                raise UserError(
                    f"{found} comes before {environment.site} on sys.path, and would hide what is installed "
                    "there. Uninstall it or take its folder off PYTHONPATH. For ~/.local, PYTHONNOUSERSITE=1 "
                    "does that."
                )


def _met_requirements(staying: Mapping[str, Distribution], environment: Environment) -> Iterator[str]:
    """What the present packages require of each other and have, and so must still have afterwards."""
    for each in staying.values():
        for need in requirements_in(each.requires, environment.version):
            if need.name in staying and need.specifier.contains(staying[need.name].version, prereleases=True):
                yield f"{need.name}{need.specifier}"


def _resolve(
    environment: Environment,
    contents: Contents,
    staying: Mapping[str, Distribution],
    stage_in: Path,
    installer: Installer,
) -> dict[str, str]:
    """Upgrades what is present only if nothing else works, and does without torchvision if need be."""
    imported = {"torch": contents.torch, "numpy": contents.numpy}
    versions = {name: str(version) for name, version in imported.items() if version}
    versions |= {name: each.version for name, each in staying.items()}
    stage = Stage(stage_in, installer, versions)
    requirements = needs.requirements_of(contents, staying)
    floors = [floor for floor in needs.floors(contents.numpy) if floor.partition(">")[0] not in staying]
    fixed = [*pins({name: versions[name] for name in _NEVER_CHANGED if name in versions}), *floors]
    keeping_all, loosened = [*fixed, *pins(versions)], [*fixed, *_met_requirements(staying, environment)]
    attempts = [(requirements, keeping_all), (requirements, loosened)]
    if torchvision := needs.torchvision_requirement(contents, staying):
        attempts.insert(0, ([*requirements, torchvision], keeping_all))
    for attempt in attempts[:-1]:
        with suppress(UvFailed):
            return stage.resolve(*attempt)
    return stage.resolve(*attempts[-1])


def plan_install(
    environment: Environment, contents: Contents, wheel_set: WheelSet, installer: Installer, scratch: Path
) -> InstallPlan:
    """Raises UvFailed if the packages cannot be had."""
    present, here = visible(environment), distributions_in(environment.site)
    wanted = _wanted(wheel_set, contents, present.values())
    _require_not_hidden(environment, wanted)
    ours = {
        module: wheel for module, wheel in wanted.items() if not _is_in_place(wheel, _providers(here, module))
    }
    replaced = [*ours, *(module for module in packages().imported if module not in contents.working)]
    going = [each for module in replaced for each in _providers(present.values(), module)]
    staying = {name: each for name, each in present.items() if each not in going or name in _NEVER_CHANGED}
    if "torchvision" not in contents.working:  # it is replaced only if one that fits is found
        staying.pop("torchvision", None)
    others = _resolve(environment, contents, staying, scratch, installer)
    leaving = {each.metadata: each for module in replaced for each in _providers(here, module)}
    leaving |= {each.metadata: each for each in here if each.name in others}
    return InstallPlan(ours, others, [each for each in leaving.values() if each.name not in _NEVER_CHANGED])
