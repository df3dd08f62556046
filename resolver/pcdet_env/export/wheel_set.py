"""Our wheels for one goal: either built here, or taken from a folder that `wheels` wrote."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pcdet_env.model.arch import Arch
from pcdet_env.model.version import Version


@dataclass(frozen=True)
class Wheel:
    name: str
    version: str


class WheelSet(Protocol):
    @property
    def cuda(self) -> Version | None: ...

    @property
    def archs(self) -> tuple[Arch, ...]: ...

    @property
    def wheels(self) -> Mapping[str, Wheel]:
        """By the module that each provides."""

    def provide(self, modules: Collection[str]) -> Path:
        """Returns a folder that holds the wheels of those modules."""
