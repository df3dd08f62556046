"""Finds the files to port, and writes them back with a backup."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing
from pcdet_env.migrate.patch import diff
from pcdet_env.migrate.port import Port, language_of, port_file
from pcdet_env.migrate.project import Project

_OWN_SIGNS = ("resolver/pcdet_env", "recipes/pcdet-ops")
# A folder that holds one of these is an environment, a build tree, or pcdet-env itself.
_NOT_SOURCES = ("conda-meta", "pyvenv.cfg", "CMakeCache.txt", *_OWN_SIGNS)


def _is_foreign(folder: Path) -> bool:
    generated = folder.name in ("build", "site-packages", "dist-packages", "node_modules", "__pycache__")
    hidden = folder.name.startswith(".")
    return generated or hidden or any(os.path.lexists(folder / sign) for sign in _NOT_SOURCES)


def _refuse_own_files(path: Path) -> None:
    for folder in (path, *path.parents):
        if any((folder / sign).is_dir() for sign in _OWN_SIGNS):
            inside = path.relative_to(folder).parts[:1]
            if inside in ((), ("resolver",), ("recipes",), ("envs",), ("tests",), ("benchmarks",)):
                raise UserError(f"{path} belongs to pcdet-env itself. Name the folder of your own sources.")


def source_files(path: Path) -> Iterator[Path]:
    """Links are not followed: they may lead out of the tree that the user named."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a source file or a folder of them.")
    _refuse_own_files(path)
    if not path.is_dir():
        if not (path.is_file() and language_of(path.name)):
            raise UserError(f"{path} is not a C++, CUDA, Python, shell, Make or CMake file.")
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(parent, name)))
        files = (Path(parent, name) for name in sorted(names) if language_of(name))
        yield from (file for file in files if file.is_file() and not file.is_symlink())


def port_all(path: Path) -> list[Port]:
    """Changes nothing on disk."""
    files = list(source_files(path))
    project = Project(files if path.is_dir() else (each for each in path.parent.iterdir() if each.is_file()))
    return [port_file(file, project) for file in files]


def write(ports: Sequence[Port]) -> dict[Path, Path]:
    """Returns the backup of each changed file. An earlier backup is never replaced."""
    changed = [port for port in ports if port.kinds]
    for port in changed:
        if not (os.access(port.path, os.W_OK) and os.access(port.path.parent, os.W_OK)):
            raise UserError(
                f"{port.path} or its folder is read-only, so nothing was changed. Make it writable."
            )
        if port.path.read_bytes() != port.before:
            raise UserError(f"{port.path} was edited just now, so nothing was changed. Try again.")
    backups = {}
    for port in changed:
        names = (f"{port.path}.orig{f'.{number}' if number else ''}" for number in itertools.count())
        backups[port.path] = Path(next(name for name in names if not os.path.lexists(name)))
        with replacing(backups[port.path]) as partial:
            shutil.copy2(port.path, partial)
        with replacing(port.path) as partial:
            partial.write_bytes(port.after)
            shutil.copymode(port.path, partial)
    return backups


def as_patch(ports: Sequence[Port], base: Path) -> bytes:
    changed = (port for port in ports if port.kinds)
    return b"".join(diff(str(port.path.relative_to(base)), port.before, port.after) for port in changed)
