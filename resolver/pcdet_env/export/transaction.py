"""Changes the files of an environment in a way that can be undone, after a kill too.

Each change has a folder SITE/.pcdet-env-NUMBER, with a journal and the files that it displaced. The
journal is written first, and its phase says what `undo` has to do. Files are only ever renamed, so they come
back with their dates, modes and hard links.
"""

import os
import shutil
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import msgspec

from pcdet_env.base.documents import parse_stored, read_text
from pcdet_env.base.files import short_digest, write_text
from pcdet_env.model.distributions import distributions_in

FORMAT = 1
FOLDER_PREFIX = ".pcdet-env-"
_JOURNAL = "journal.json"

Phase = Literal["displacing", "adding", "done"]


@dataclass(frozen=True)
class Journal:
    """Paths are relative to the site folder, and grouped by distribution."""

    format: int
    phase: Phase
    """Only from `adding` on can a path in `added` hold a file of ours."""
    added: dict[str, list[str]]
    displaced: dict[str, list[str]]
    new_folders: list[str]
    metadata: list[str]
    """Every distribution's metadata folder, before and after. Any other was installed later."""


def _with_bytecode(files: Collection[Path]) -> set[Path]:
    sources = {file.with_suffix("") for file in files if file.suffix == ".py"}
    compiled = (
        path
        for folder in {source.parent for source in sources}
        for path in folder.glob("__pycache__/*")
        if folder / path.name.partition(".")[0] in sources
    )
    return {*files, *compiled}


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):  # a folder sorts before what it holds
        with suppress(OSError):
            folder.rmdir()


def _folders_inside(site: Path, files: Iterable[Path]) -> set[Path]:
    return {
        folder
        for parent in {file.parent for file in files}
        for folder in (parent, *parent.parents)
        if site in folder.parents
    }


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


@dataclass(frozen=True)
class Change:
    site: Path
    number: int

    @property
    def folder(self) -> Path:
        return self.site / f"{FOLDER_PREFIX}{self.number}"

    @property
    def stage(self) -> Path:
        """For the new files. It is on the environment's disk, so that they can be renamed into place."""
        return self.folder / "stage"

    def journal(self) -> Journal | None:
        """None if nothing in the environment has been touched."""
        path = self.folder / _JOURNAL
        remedy = f"Delete {self.folder} to keep the environment as it is now."
        return parse_stored(read_text(path), Journal, FORMAT, path, remedy) if path.exists() else None

    @property
    def is_done(self) -> bool:
        return bool((journal := self.journal()) and journal.phase == "done")

    def _enter(self, journal: Journal, phase: Phase) -> None:
        write_text(self.folder / _JOURNAL, msgspec.json.encode(replace(journal, phase=phase)).decode())

    def paths(self, names: Iterable[str]) -> set[Path]:
        return {Path(os.path.normpath(self.site / name)) for name in names}

    def _names(self, paths: Iterable[Path]) -> list[str]:
        return sorted(os.path.relpath(path, self.site) for path in paths)

    def _saved(self, path: Path) -> Path:
        # Without its suffix, so that nothing takes it for a module or a library.
        return self.folder / "saved" / short_digest(os.path.relpath(path, self.site))

    def apply(self, new: Mapping[str, Mapping[Path, Path]], old: Mapping[str, Collection[Path]]) -> None:
        """`new` has each distribution's files with their staged copies. Whatever is in their way goes too."""
        leaving = {name: _with_bytecode(files) for name, files in old.items()}
        taken: set[Path] = set().union(*leaving.values())
        for name, files in new.items():
            in_the_way = _with_bytecode([path for path in files if os.path.lexists(path)]) - taken
            leaving[name] = leaving.get(name, set()) | in_the_way
            taken |= in_the_way
        # What lies behind a link that goes, such as a checkout of spconv, is not the environment's.
        leaving = {
            name: {path for path in paths if taken.isdisjoint(path.parents)}
            for name, paths in leaving.items()
        }
        arriving = {path: staged for files in new.values() for path, staged in files.items()}
        parents = {path.parent for path in arriving}
        folders = {folder for parent in parents for folder in (parent, *parent.parents)}
        journal = Journal(
            FORMAT,
            "displacing",
            added={name: self._names(files) for name, files in new.items()},
            displaced={name: self._names(paths) for name, paths in leaving.items() if paths},
            new_folders=self._names(folder for folder in folders if not folder.exists()),
            metadata=sorted(
                {each.metadata.name for each in distributions_in(self.site)}
                | {folder.name for folder in parents if folder.suffix == ".dist-info"}
            ),
        )
        self._enter(journal, "displacing")
        displaced: set[Path] = set().union(*leaving.values())
        for path in displaced:
            _move(path, self._saved(path))
        _remove_if_empty(_folders_inside(self.site, displaced))
        self._enter(journal, "adding")
        for path, staged in arriving.items():
            _move(staged, path)
        shutil.rmtree(self.stage)

    def commit(self) -> None:
        if journal := self.journal():
            self._enter(journal, "done")
        else:
            shutil.rmtree(self.folder)

    def undo(self, spared: Container[Path] = ()) -> None:
        """Can be interrupted and repeated. A distribution that had one of the `spared` files stays away."""
        if journal := self.journal():
            if journal.phase != "displacing":
                self._enter(journal, "adding")
                self._remove_added(journal, spared)
                self._enter(journal, "displacing")
            for paths in map(self.paths, journal.displaced.values()):
                if not any(path in spared for path in paths):
                    for path in paths:
                        if os.path.lexists(saved := self._saved(path)):
                            _move(saved, path)
            (self.folder / _JOURNAL).unlink()
        shutil.rmtree(self.folder)

    def _remove_added(self, journal: Journal, spared: Container[Path]) -> None:
        added = self.paths(name for names in journal.added.values() for name in names)
        files = _with_bytecode([path for path in added if path not in spared])
        for path in files:
            path.unlink(missing_ok=True)
        caches = {path.parent / "__pycache__" for path in files} - {self.site / "__pycache__"}
        _remove_if_empty({*caches, *_folders_inside(self.site, files), *self.paths(journal.new_folders)})


def changes(site: Path) -> list[Change]:
    """The latest first, which is the order to undo them in."""
    endings = (folder.name.removeprefix(FOLDER_PREFIX) for folder in site.glob(f"{FOLDER_PREFIX}*"))
    return [Change(site, number) for number in sorted(map(int, filter(str.isdecimal, endings)), reverse=True)]


def unfinished(site: Path) -> list[Change]:
    return [change for change in changes(site) if not change.is_done]


@contextmanager
def changing(site: Path) -> Iterator[Change]:
    """What is applied inside stays only if the block ends without an exception."""
    change = Change(site, max((change.number for change in changes(site)), default=0) + 1)
    change.stage.mkdir(parents=True)
    try:
        yield change
    except BaseException:
        change.undo()
        raise
    change.commit()
