"""The lock's format: JSON, sorted, one line a package."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_env.base.documents import parse_stored, read_text
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.model.package import Package

FORMAT = 1


@dataclass(frozen=True)
class Lock:
    requests: tuple[str, ...]
    """Everything that the solver was asked for, so that a changed spec or recipe shows without solving."""
    packages: tuple[Package, ...]


def dumps(lock: Lock) -> str:
    def rows(values: list[Any]) -> str:
        return "[\n" + ",\n".join(map(json.dumps, values)) + "\n]"

    packages = [package.to_json() for package in sorted(lock.packages, key=lambda package: package.name)]
    return (
        f'{{"format": {FORMAT},\n"requests": {rows(sorted(lock.requests))},\n"packages": {rows(packages)}}}\n'
    )


def read_lock(path: Path) -> Lock:
    if not path.exists():
        raise UserError(f"{path} does not exist. Make it with `{COMMAND} lock {path.stem}`.")
    remedy = f"Restore it from git, or run `{COMMAND} lock --update {path.stem}`."
    return parse_stored(read_text(path), Lock, FORMAT, path, remedy)
