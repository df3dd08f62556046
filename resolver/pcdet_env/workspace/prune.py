"""Finds what can be deleted without harm to any environment."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from pcdet_env.base.files import files_under, home_folder
from pcdet_env.store.cache import Cache
from pcdet_env.store.unpacked import unpacked_folder
from pcdet_env.workspace.home import LINK, Workspace
from pcdet_env.workspace.record import RECORD, read_record
from pcdet_env.workspace.session import leftovers

_SECONDS_UNTIL_ABANDONED = 24 * 3600  # a younger partial file may be another machine's download


def _paths_in_use() -> set[Path]:
    """Programs, working folders and entered prefixes of this machine's processes."""
    paths: set[str | None] = set()
    for process in psutil.process_iter(["exe", "cwd", "environ"]):
        paths |= {
            process.info["exe"],
            process.info["cwd"],
            (process.info["environ"] or {}).get("PCDET_ENV_PREFIX"),
        }
    return {Path(os.path.realpath(path)) for path in paths if path}


def old_builds(workspace: Workspace) -> tuple[list[Path], list[Path]]:
    """Builds that are neither current nor previous: those that are free, and those still in use."""
    with workspace.steady_links():
        linked = [
            link.resolve() for name in ("current", "previous") for link in workspace.folder.glob(f"*/{name}")
        ]
    places = {
        workspace.folder / "builds",
        workspace.build_area / "builds",
        *(prefix.parent for prefix in linked),
    }
    old = {prefix.resolve() for place in places for prefix in place.glob("*") if (prefix / RECORD).exists()}
    old, in_use = old - set(linked), _paths_in_use()
    busy = {prefix for prefix in old if any(path.is_relative_to(prefix) for path in in_use)}
    return sorted(old - busy), sorted(busy)


def abandoned_workspaces() -> Iterator[tuple[Path, Path]]:
    """Folders with builds whose clone is not where it was, and that place. It may only have moved."""
    for link in sorted(home_folder().glob("workspaces/*/clone")):
        with suppress(PermissionError):  # another user's
            if not (link / LINK).exists() and any(link.parent.glob("builds/*")):
                yield link.parent, link.readlink()


@contextmanager
def others_idle(workspace: Workspace) -> Iterator[bool]:
    """Keeps the other workspaces on this disk from building, or says that one already is."""
    with ExitStack() as locks:
        try:
            for folder in home_folder().glob("workspaces/*"):
                if folder.name != workspace.folder.name:
                    locks.enter_context(FileLock(Workspace(folder, folder).store_lock_file, blocking=False))
        except Timeout:
            yield False
        else:
            yield True


def unused_files(workspace: Workspace, cache: Cache, with_cache: bool) -> Iterator[Path]:
    """Call it under `others_idle`, once old builds are gone."""
    yield from leftovers(workspace)
    prefixes = {*home_folder().glob("workspaces/*/builds/*"), *workspace.folder.glob("*/current")}
    prefixes |= set(workspace.folder.glob("*/previous"))
    used = {
        each for prefix in prefixes if (prefix / RECORD).exists() for each in read_record(prefix).packages
    }
    stems = {package.stem for package in used}
    yield from (path for path in unpacked_folder().glob("*") if path.name.removesuffix(".lock") not in stems)
    for partial in cache.root.glob("*/*/.*.partial"):
        if time.time() - partial.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
            yield partial
    if with_cache:
        files = set(map(cache.path, used))
        for pattern in ("*/*/*.conda", "*/*/*.tar.bz2"):
            yield from (path for path in cache.root.glob(pattern) if path not in files)
        yield from (folder for name in ("sources", "ccache") if (folder := cache.root / name).exists())


def delete(path: Path) -> int:
    """Returns the bytes freed: a file with another hard link frees none."""
    freed = 0
    if (path / RECORD).exists():
        (path / RECORD).unlink()  # half a prefix must not pass for a build
    for file in files_under(path) if path.is_dir() else [path]:
        details = file.lstat()
        freed += details.st_blocks * 512 if details.st_nlink == 1 else 0
        file.unlink()
    shutil.rmtree(path, ignore_errors=True)
    return freed
