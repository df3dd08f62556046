"""Where files live outside the clone, and how they are written so that a kill leaves nothing half done."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from pcdet_env.base.errors import UserError


def _setting(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def cache_folder() -> Path:
    """Immutable packages and sources: safe to share or delete."""
    return _setting("PCDET_ENV_CACHE", platformdirs.user_cache_path("pcdet-env"))


def home_folder() -> Path:
    """Every workspace's environments."""
    return _setting("PCDET_ENV_HOME", platformdirs.user_data_path("pcdet-env"))


def require_plain_path(folder: Path, variable: str) -> None:
    """Compiler flags and conda's scripts hold prefixes unquoted, so such a path would break them later."""
    if odd := re.search(r"[^\w./@+~-]", str(folder)):
        raise UserError(
            f"Compilers cannot work in {folder}, because its path holds {odd[0]!r}. "
            f"Set {variable} to a folder whose path has only letters, digits and . _ - + @ ~"
        )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_under(folder: Path) -> Iterator[Path]:
    return (Path(top, name) for top, _, names in os.walk(folder) for name in names)


def delete(path: Path) -> int:
    """Returns the bytes freed: a file with another hard link frees none."""
    if not os.path.lexists(path):
        return 0
    is_folder, freed = path.is_dir() and not path.is_symlink(), 0
    for file in files_under(path) if is_folder else [path]:
        details = file.lstat()
        freed += details.st_blocks * 512 if details.st_nlink == 1 else 0
        file.unlink()
    if is_folder:
        shutil.rmtree(path)
    return freed


def short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` in one step if all goes well."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        if partial.is_dir() and not partial.is_symlink():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def point_link(link: Path, target: Path) -> None:
    with replacing(link) as partial:
        partial.symlink_to(target)
