"""What one prefix holds. It is written last, so only a prefix that passed its check has one."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pcdet_env.base.documents import parse_stored, plain, text_of
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of, write_text
from pcdet_env.lock.recipes import input_files
from pcdet_env.model.arch import Arch
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.model.spec import Spec
from pcdet_env.workspace.home import SETUP

FORMAT = 2  # adds optional keys to the spec, so format 1 reads as it is
RECORD = SETUP / "build.json"
SIZE = SETUP / "size"
"""The prefix's bytes, which `status` has no time to add up. Written right after installing."""
IN_USE = SETUP / "in-use"
INPUTS = SETUP / "inputs.sha256"
SETUP_FILES = (
    "envs/env.sh",
    "envs/start.py",
    "envs/check.py",
    "resolver/pcdet_env/check/inside/check_answers.py",
    "resolver/pcdet_env/builder/jobs.py",
    "resolver/pcdet_env/workspace/search_paths.py",
)


@dataclass(frozen=True)
class Record:
    spec: Spec
    archs: tuple[Arch, ...]
    packages: tuple[Package, ...]
    keys: dict[str, str]
    """The build key of each local package, by name."""
    inputs: str
    """The workspace's files that it was made from, as `sha256sum -c` reads them."""

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **plain(self)}

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> "Record":
        return parse_stored(text_of(data), cls, FORMAT, source, "Build it again.")


def read_record(prefix: Path) -> Record:
    return Record.from_bytes((prefix / RECORD).read_bytes(), prefix / RECORD)


def readable_record(prefix: Path) -> Record | None:
    try:
        return read_record(prefix)
    except (UserError, OSError):
        return None


def built_time(prefix: Path) -> float:
    return (prefix / SIZE if (prefix / SIZE).exists() else prefix).stat().st_mtime


def built_at(prefix: Path) -> str:
    return f"{datetime.fromtimestamp(built_time(prefix)):%Y-%m-%d %H:%M}"


def write_record(prefix: Path, record: Record) -> None:
    write_text(prefix / INPUTS, record.inputs)
    write_text(prefix / RECORD, json.dumps(record.to_json()))


def same_contents(old: Record, new: Record) -> bool:
    """Whether installing `new` would give what `old` holds, as it does after a change to a comment."""

    def contents(record: Record) -> object:
        setup = [line for line in record.inputs.splitlines() if line.endswith(SETUP_FILES)]
        # A local package's name holds its key; built again, it would have another sha256.
        packages = {each.file if each.channel == LOCAL else each.sha256 for each in record.packages}
        return record.spec, record.archs, packages, setup

    return contents(old) == contents(new)


def list_inputs(root: Path, spec: Spec) -> str:
    paths = {
        root / name
        for name in (*SETUP_FILES, "envs/common.txt", f"envs/{spec.name}.yaml", f"envs/{spec.name}.lock")
    }
    paths.update(path for recipe in spec.recipes for path in input_files(root / "recipes" / recipe))
    return "".join(
        f"{sha256_of(path)}  {path.relative_to(root)}\n" for path in sorted(paths) if path.exists()
    )
