"""The unpacked packages that prefixes hard-link to."""

import asyncio
import json
import shutil
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder, sha256_of
from pcdet_env.lock.upstream import to_record
from pcdet_env.model.package import Package
from pcdet_env.store.cache import Cache
from pcdet_env.store.ledger import Ledger


def unpacked_folder() -> Path:
    """Beside the prefixes, not in the cache, because hard links cannot cross file systems."""
    return home_folder() / "pkgs"


def unpacked_ledger() -> Ledger:
    return Ledger(unpacked_folder())


def _claimed(packages: Iterable[Package]) -> list[Path]:
    return [unpacked_ledger().claim(unpacked_folder() / package.stem) for package in packages]


def rattler_note(folder: Path) -> Path:
    """The file beside an unpacked package in which rattler keeps a revision and the archive's sha256."""
    return folder.with_name(f"{folder.name}.lock")


def _is_intact(folder: Path) -> bool:
    try:
        entries = json.loads((folder / "info" / "paths.json").read_bytes())["paths"]
        files = (entry for entry in entries if entry["path_type"] == "hardlink" and "sha256" in entry)
        return all(sha256_of(folder / entry["_path"]) == entry["sha256"] for entry in files)
    except (OSError, ValueError, KeyError):
        return False


def discard_damaged(packages: Iterable[Package]) -> list[str]:
    """rattler trusts what it unpacked earlier; after this it unpacks the damaged ones again."""
    folders = [folder for folder in _claimed(packages) if folder.is_dir()]
    with ThreadPoolExecutor() as pool:
        damaged = [
            folder for folder, ok in zip(folders, pool.map(_is_intact, folders), strict=True) if not ok
        ]
    for folder in damaged:
        shutil.rmtree(folder)
    return [folder.name for folder in damaged]


def link_packages(cache: Cache, packages: Collection[Package], prefix: Path) -> None:
    _claimed(packages)
    records = [to_record(package, cache.path(package).as_uri()) for package in packages]
    try:
        asyncio.run(rattler.install(records, prefix, cache_dir=unpacked_folder(), show_progress=False))
    except InstallerError as error:
        is_full = shutil.disk_usage(home_folder()).free < 2**27
        advice = (
            "No space left on its disk: free some, or set PCDET_ENV_HOME."
            if is_full
            else "Rerun to try again."
        )
        raise UserError(f"Installing into {prefix} failed: {error}\n{advice}") from None
