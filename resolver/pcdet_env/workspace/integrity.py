"""Compares a prefix's files, as they are now, with what its locked packages installed.

Only a file whose size is wrong, or that was touched after the prefix was last seen whole, is hashed.
"""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.files import sha256_of
from pcdet_env.workspace.contents import InstalledFile, installed_files
from pcdet_env.workspace.home import SETUP
from pcdet_env.workspace.record import RECORD, SIZE, Record, readable_record

SEEN_WHOLE = SETUP / "seen-whole"
"""Only its time counts. That comes from the file server, so the clocks of a cluster's nodes do not."""
REPLACED = SETUP / "replaced"
"""For each locked package that was checked with pip's version in its place, a link to that one's metadata."""


@dataclass(frozen=True)
class Change:
    package: str
    edited: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    def __str__(self) -> str:
        kinds = {"changed": self.edited, "missing": self.missing}
        counts = (
            f"{paths[0]} is {kind}" if len(paths) == 1 else f"{len(paths)} files are {kind}"
            for kind, paths in kinds.items()
            if paths
        )
        return f"{self.package}: {' and '.join(counts)}"


@dataclass(frozen=True)
class Condition:
    record: Record | None
    """None if it cannot be read."""
    changes: tuple[Change, ...]

    @property
    def is_whole(self) -> bool:
        return self.record is not None and not self.changes

    def summary(self, most: int = 3) -> str:
        more = f"; and {len(self.changes) - most} more packages" if len(self.changes) > most else ""
        return "; ".join(map(str, self.changes[:most])) + more


def _has_its_contents(prefix: Path, file: InstalledFile) -> bool:
    try:
        return sha256_of(prefix / file.path) == (file.sha256_in_prefix or file.sha256)
    except OSError:
        return False


def _change(prefix: Path, folder: int, package: str, files: Iterable[InstalledFile], since: int) -> Change:
    edited, missing = [], []
    for file in files:
        if file.path.endswith(".pyc"):  # Python writes these anew as it likes
            continue
        try:
            found = os.lstat(file.path, dir_fd=folder)
        except OSError:
            missing.append(file.path)
            continue
        # No program can set ctime back. But each new hard link moves it, so shared files go by mtime.
        touched = found.st_ctime_ns if found.st_nlink == 1 else found.st_mtime_ns
        if touched < since and found.st_size == file.size_in_bytes:
            continue
        if file.path_type == "softlink":
            is_intact = stat.S_ISLNK(found.st_mode) and (touched < since or _is_packaged_link(prefix, file))
        else:
            is_intact = file.path_type == "directory" or _has_its_contents(prefix, file)
        if not is_intact:
            edited.append(file.path)
    return Change(package, tuple(edited), tuple(missing))


def _is_packaged_link(prefix: Path, file: InstalledFile) -> bool:
    """For a link, rattler records the sha256 of the text of its target."""
    target = os.fsencode((prefix / file.path).readlink())
    return file.sha256_in_prefix in (None, hashlib.sha256(target).hexdigest())


def _changes(prefix: Path, record: Record) -> Iterator[Change]:
    if lacking := tuple(str(name) for name in (SIZE, SETUP / "env.sh") if not (prefix / name).exists()):
        yield Change("pcdet-env", missing=lacking)
    # Builds from 0.1.0 have only the file that they wrote right after installing.
    stamps = [prefix / name for name in (SEEN_WHOLE, SIZE) if (prefix / name).exists()]
    since = stamps[0].stat().st_mtime_ns if stamps else 0
    folder = os.open(prefix, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for package in record.packages:
            if (files := installed_files(prefix, package)) is not None:
                change = _change(prefix, folder, package.name, files, since)
                if change.edited or change.missing:
                    yield change
            elif not (prefix / REPLACED / package.name).exists():
                yield Change(package.name, missing=(f"conda-meta/{package.stem}.json",))
    finally:
        os.close(folder)


def condition_of(prefix: Path) -> Condition:
    if not (record := readable_record(prefix)):
        return Condition(None, (Change("pcdet-env", missing=(str(RECORD),)),))
    return Condition(record, tuple(_changes(prefix, record)))


def confirm_condition(prefix: Path) -> Condition:
    """As `condition_of`, and notes a whole prefix as such, so that files that were only touched (by a
    restore from a backup, say) are not hashed again."""
    if not (prefix / SETUP).is_dir():
        return condition_of(prefix)
    # Made first, so that an edit during the comparison is newer than it.
    stamp = prefix / SEEN_WHOLE.with_suffix(".next")
    stamp.touch()
    condition = condition_of(prefix)
    if condition.is_whole:
        stamp.replace(prefix / SEEN_WHOLE)
    return condition
