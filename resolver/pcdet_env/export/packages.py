"""packages.toml, as types."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomllib

from pcdet_env.base.documents import typed
from pcdet_env.model.version import Version


@dataclass(frozen=True)
class Packages:
    oldest_torch: Version
    oldest_cuda: Version
    pythons: tuple[Version, Version]
    """The oldest and the newest."""
    built: dict[str, str]
    built_if_lacking: dict[str, str]
    imported: dict[str, str]
    required: dict[str, str]
    floors_for_numpy_2: dict[str, str]


@cache
def packages() -> Packages:
    return typed(tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")), Packages)
