"""Deletes a workspace's old builds, and then the packages that no build uses."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import delete, home_folder
from pcdet_env.base.progress import Progress
from pcdet_env.lock.lockfile import read_lock
from pcdet_env.model.package import Package
from pcdet_env.store.cache import Cache
from pcdet_env.store.unused import adopt_cached, adopt_unpacked, delete_cached, delete_unpacked
from pcdet_env.workspace.home import STORE_LOCK, Workspace, is_same_folder
from pcdet_env.workspace.integrity import condition_of
from pcdet_env.workspace.own_files import keep_edits, move_out_additions
from pcdet_env.workspace.pip_installs import only_in
from pcdet_env.workspace.record import IN_USE, RECORD, readable_record
from pcdet_env.workspace.session import clear_leftovers, exclusive


def _paths_in_use() -> set[Path]:
    """Programs, working folders and entered prefixes of this machine's processes."""
    paths: set[str | None] = set()
    for process in psutil.process_iter(["exe", "cwd", "environ"]):
        entered = (process.info["environ"] or {}).get("PCDET_ENV_PREFIX")
        paths |= {process.info["exe"], process.info["cwd"], entered}
    return {Path(os.path.realpath(path)) for path in paths if path}


def _is_held_by_a_python(prefix: Path) -> bool:
    """On any node: see envs/start.py."""
    try:
        with (prefix / IN_USE).open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # a build from 0.1.0 has no such file, and some file systems have no locks
        return isinstance(error, BlockingIOError)
    return False


def _all_workspaces() -> list[Path]:
    return sorted(link.parent for link in home_folder().glob("workspaces/*/clone") if link.is_symlink())


def _unlinked_builds(workspace: Workspace) -> list[Path]:
    with workspace.steady_links():
        linked = workspace.linked()
    places = {workspace.folder / "builds", workspace.build_area / "builds", *(each.parent for each in linked)}
    found = {path.resolve() for place in places for path in place.glob("*") if not path.is_symlink()}
    return sorted(path for path in found if not any(is_same_folder(path, each) for each in linked))


def _delete_old_builds(workspace: Workspace, progress: Progress) -> int:
    freed, in_use = 0, _paths_in_use()
    for leftover in clear_leftovers(workspace):
        progress.say(f"Deleted {leftover}, which an interrupted run left.")
    for prefix in _unlinked_builds(workspace):
        condition = condition_of(prefix)
        if not condition.record:
            progress.say(f"Kept {prefix}: it has no build record, so it may not be ours.")
        elif _is_held_by_a_python(prefix) or any(path.is_relative_to(prefix) for path in in_use):
            progress.say(f"Kept {prefix}: a process is using it.")
        else:
            name = condition.record.spec.name
            notes = [
                f"Deleting {prefix}, an old build of {name}.",
                only_in(prefix, workspace.current(name), name),
                keep_edits(workspace, prefix, condition),
                move_out_additions(workspace, prefix, condition.record),
            ]
            progress.say("\n".join(filter(None, notes)))
            freed += _delete_build(workspace, prefix)
    return freed


def _delete_build(workspace: Workspace, prefix: Path) -> int:
    # If this is interrupted, the next run must know the rest as ours, and not take it for a build.
    if is_same_folder(prefix.parent, workspace.build_area / "builds"):
        workspace.unfinished.add(workspace.build_area / "builds" / prefix.name)
    (prefix / RECORD).unlink()
    return delete(prefix)


@contextmanager
def _all_idle() -> Iterator[bool]:
    """Keeps the workspaces on this disk from building, or says that one already is."""
    with ExitStack() as locks:
        try:
            for lock_file in home_folder().glob(f"workspaces/*/{STORE_LOCK}"):
                locks.enter_context(FileLock(lock_file, blocking=False))
        except Timeout:
            yield False
        else:
            yield True


def _builds(workspace: Workspace) -> set[Path]:
    """Those of every workspace on this disk too."""
    return {*home_folder().glob("workspaces/*/builds/*"), *workspace.linked()}


def _recorded_packages(workspace: Workspace, cache: Cache) -> set[Package]:
    packages = set(cache.all_built())
    for record in filter(None, map(readable_record, _builds(workspace))):
        packages.update(record.packages)
    for path in workspace.root.glob("envs/*.lock"):
        with suppress(UserError):
            packages.update(read_lock(path).packages)
    return packages


def _name_abandoned(progress: Progress) -> None:
    for folder in _all_workspaces():
        with suppress(PermissionError):  # another user's
            if not (folder / "clone" / "pixi.toml").exists() and any(folder.glob("builds/*")):
                progress.say(f"Kept the builds of {(folder / 'clone').readlink()}, which is gone.")
                progress.say(f"  Unless you only moved it, delete {folder} and prune again.")


def prune(root: Path, with_cache: bool, progress: Progress) -> int:
    """Returns the bytes freed."""
    workspace, cache, freed = Workspace.open(root), Cache.open(), 0
    # While the old builds' records are still there to prove what is ours.
    recorded = _recorded_packages(workspace, cache)
    adopt_unpacked(recorded)
    # The clone's tests have a workspace of their own.
    folders = [folder for folder in _all_workspaces() if is_same_folder(folder / "clone", root)]
    for each in dict.fromkeys([workspace, *(Workspace(workspace.root, folder) for folder in folders)]):
        with exclusive(each, progress):
            freed += _delete_old_builds(each, progress)
    with _all_idle() as is_idle:
        used = {path.stem for prefix in _builds(workspace) for path in prefix.glob("conda-meta/*.json")}
        records = filter(None, map(readable_record, _builds(workspace)))
        used.update(package.stem for record in records for package in record.packages)
        if not is_idle:
            progress.say("Kept the shared packages: another workspace is building.")
        else:
            freed += delete_unpacked(used, progress)
            if with_cache:
                adopt_cached(cache, [each for each in recorded if each.stem not in used], root / "recipes")
            freed += delete_cached(cache, used, with_cache, progress)
    _name_abandoned(progress)
    return freed
