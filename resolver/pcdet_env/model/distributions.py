"""The distributions that pip, uv, conda or setup.py put into a folder, and the files of each."""

import base64
import csv
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pcdet_env.base.files import files_under, sha256_of
from pcdet_env.model.version import Version

_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")


def requirements_in(lines: Iterable[str], python: Version) -> Iterator[Requirement]:
    """Those that hold for that Python with no extra."""
    markers = {"python_version": str(python), "python_full_version": f"{python}.0", "extra": ""}
    for line in lines:
        with suppress(InvalidRequirement):  # old packages hold lines such as `numpy>=1.2.*`
            requirement = Requirement(line)
            if not requirement.marker or requirement.marker.evaluate(markers):
                requirement.name, requirement.marker = canonicalize_name(requirement.name), None
                yield requirement


def files_at(path: Path) -> list[Path]:
    """A link to a folder counts as one file: what lies behind it is not the environment's."""
    if path.is_dir() and not path.is_symlink():
        return list(files_under(path))
    return [path] if os.path.lexists(path) else []


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    metadata: Path
    requires: tuple[str, ...]

    @property
    def site(self) -> Path:
        return self.metadata.parent

    def text(self, file: str) -> str:
        return PathDistribution(self.metadata).read_text(file) or ""

    @cached_property
    def record(self) -> dict[str, str]:
        """Each file, relative to the site folder, with its hash where it has one."""
        return {row[0]: row[1] for row in csv.reader(self.text("RECORD").splitlines()) if len(row) == 3}

    @cached_property
    def modules(self) -> frozenset[str]:
        tops = {path.partition("/")[0].partition(".")[0] for path in self.record}
        return frozenset({*tops, *self.text("top_level.txt").split()} - {""})

    def files(self) -> set[Path]:
        listed = [self.site / path for path in self.record]
        listed += [self.metadata / path for path in self.text("installed-files.txt").splitlines()]
        paths = (Path(os.path.normpath(path)) for path in listed)
        present = (path for path in paths if path.is_symlink() or path.is_file())
        return {*present, *files_at(self.metadata)}

    def wrote(self, path: Path) -> bool:
        """Whether the file has the hash that RECORD gives for it."""
        if not (listed := self.record.get(os.path.relpath(path, self.site))) or not path.is_file():
            return False
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(path))).decode().rstrip("=")
        return listed == f"sha256={digest}"

    def conda_files(self, prefix: Path) -> set[Path]:
        """If conda installed it: the package's files, and the record by which conda knows of it."""
        for path in prefix.resolve().glob("conda-meta/*.json"):
            if canonicalize_name(path.name.rsplit("-", 2)[0]) == self.name:
                files = {path.parents[1] / file for file in json.loads(path.read_bytes())["files"]}
                if not files.isdisjoint(files_at(self.metadata)):  # else pip has since replaced it
                    return {path, *filter(os.path.lexists, files)}
        return set()


def read_distribution(metadata: Path) -> Distribution:
    name, _, rest = metadata.stem.partition("-")
    version, requires = rest.partition("-")[0], []
    if metadata.suffix == ".egg-link":
        return Distribution(canonicalize_name(metadata.stem), "", metadata, ())
    with suppress(OSError, ValueError, TypeError):  # what an interrupted pip left behind
        found = PathDistribution(metadata)
        name, version = found.metadata.get("Name", name), found.metadata.get("Version", version)
        requires = found.requires or []
    return Distribution(canonicalize_name(name), version, metadata, tuple(requires))


def entries_in(*folders: Path) -> list[Path]:
    readable = (folder for folder in folders if os.access(folder, os.R_OK | os.X_OK) and folder.is_dir())
    entries = (entry for folder in readable for entry in sorted(folder.iterdir()))
    # pip renames what it is about to delete to ~name, and leaves that behind when it is interrupted.
    return [entry for entry in entries if entry.suffix in _METADATA and entry.name[0].isalnum()]


def distributions_in(*folders: Path) -> list[Distribution]:
    return list(map(read_distribution, entries_in(*folders)))
