"""Saves what a user wrote into a build, before the build is replaced or deleted."""

import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from pcdet_env.base.documents import read_text
from pcdet_env.base.files import files_under, replacing
from pcdet_env.workspace.contents import installed_files
from pcdet_env.workspace.home import SETUP, Workspace
from pcdet_env.workspace.integrity import Condition
from pcdet_env.workspace.pip_guard import pip_conf
from pcdet_env.workspace.pip_installs import EASY_INSTALL, pip_installs
from pcdet_env.workspace.record import Record

# What we, rattler and the packages' own programs write beside the packages' files.
_GENERATED_FOLDERS = (f"{SETUP}/", "conda-meta/", "var/torch_extensions/", "var/cache/")
_GENERATED_FILES = ("CACHEDIR.TAG", ".messages.txt")
_GENERATED_NAMES = (EASY_INSTALL, "pcdet-env-workspace.pth", "zz-pcdet-env.pth", "_pcdet_env_start.py")


def _edits(prefix: Path, condition: Condition) -> list[str]:
    """The changed files of locked packages, less those that are just as pip wrote them."""
    edited = [path for change in condition.changes for path in change.edited]
    installs = pip_installs(prefix) if edited else []
    return [path for path in edited if not any(each.distribution.wrote(prefix / path) for each in installs)]


def _additions(prefix: Path, record: Record) -> Iterator[str]:
    known = {file.path for package in record.packages for file in installed_files(prefix, package) or ()}
    known.update(_GENERATED_FILES, *(install.files for install in pip_installs(prefix)))
    if (prefix / "pip.conf").is_file() and read_text(prefix / "pip.conf") == pip_conf(prefix):
        known.add("pip.conf")
    for path in files_under(prefix):
        name = os.path.relpath(path, prefix)
        is_generated = name.startswith(_GENERATED_FOLDERS) or path.name in _GENERATED_NAMES
        if name not in known and not is_generated and "__pycache__" not in path.parts:
            yield name


def _kept_folder(workspace: Workspace, prefix: Path) -> Path:
    environment = prefix.name.rpartition("-")[0]
    return workspace.folder / environment / "kept" / prefix.name


def _report(folder: Path, names: Iterable[str], most: int = 5) -> str:
    names = sorted(names)
    lines = [f"Your own files from that build are kept in {folder}:", *(f"  {name}" for name in names[:most])]
    return "\n".join([*lines, *([f"  and {len(names) - most} more"] if len(names) > most else [])])


def keep_edits(workspace: Workspace, prefix: Path, condition: Condition) -> str | None:
    """Copies them, since a job may still run in the build. Returns what to tell the user."""
    folder, edits = _kept_folder(workspace, prefix), _edits(prefix, condition)
    for name in edits:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (prefix / name).is_dir() and not (prefix / name).is_symlink():
            shutil.copytree(prefix / name, folder / name, symlinks=True, dirs_exist_ok=True)
        else:
            with replacing(folder / name) as partial:
                shutil.copy2(prefix / name, partial, follow_symlinks=False)
    return _report(folder, edits) if edits else None


def move_out_additions(workspace: Workspace, prefix: Path, record: Record) -> str | None:
    """Takes out the files that neither a locked package nor pip installed. Returns what to tell the user."""
    folder, additions = _kept_folder(workspace, prefix), list(_additions(prefix, record))
    for name in additions:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(prefix / name, folder / name)
    return _report(folder, additions) if additions else None
