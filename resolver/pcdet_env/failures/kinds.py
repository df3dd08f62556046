"""The kinds of failure in `kinds.toml`, which explain, doctor, attach and migrate share."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import tomllib

from pcdet_env.base.invocation import COMMAND


@dataclass(frozen=True)
class Kind:
    id: str
    cause: str
    fix: str


@cache
def all_kinds() -> dict[str, Kind]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        name: Kind(name, table["cause"], table["fix"].replace("`pixi run ", f"`{COMMAND} "))
        for name, table in tables.items()
    }


def kind(name: str) -> Kind:
    return all_kinds()[name]
