"""Keeps an edit in one prefix out of all others.

rattler hard-links every file to the unpacked package, unless the file system can clone files. Whatever
people edit becomes a copy here. The rest, nine tenths of the bytes, stays shared and becomes read-only.
"""

import shutil
import stat
from contextlib import suppress
from pathlib import Path

from pcdet_env.base.files import replacing
from pcdet_env.model.package import Package
from pcdet_env.workspace.contents import installed_files

_LARGEST_COPY = 2**20
_LARGEST_COPY_IN_SITE_PACKAGES = 64 * 2**20  # extension modules too, but not torch's CUDA libraries
# Tens of thousands of small files that only compilers read.
_ALWAYS_SHARED = ("include/boost/", "x86_64-conda-linux-gnu/sysroot/", "share/locale/", "share/man/")
_WRITABLE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def _stays_shared(name: str, size: int) -> bool:
    largest = _LARGEST_COPY_IN_SITE_PACKAGES if "/site-packages/" in name else _LARGEST_COPY
    # Python replaces a .pyc file, and never writes into it.
    return size > largest or name.startswith(_ALWAYS_SHARED) or name.endswith(".pyc")


def isolate(prefix: Path, packages: tuple[Package, ...]) -> None:
    for file in (file for package in packages for file in installed_files(prefix, package) or ()):
        path = prefix / file.path
        try:
            found = path.lstat()
        except FileNotFoundError:
            continue
        if not stat.S_ISREG(found.st_mode) or found.st_nlink == 1:
            continue
        if not _stays_shared(file.path, found.st_size):
            with replacing(path) as partial:
                shutil.copy2(path, partial)  # the same mtime keeps the .pyc files valid
        elif found.st_mode & _WRITABLE:
            with suppress(PermissionError):  # another user unpacked it
                path.chmod(found.st_mode & ~_WRITABLE)
