"""The unpacked packages that prefixes hard-link to. Editing a file in any environment edits it here too."""

import asyncio
import json
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder, sha256_of
from pcdet_env.lock.upstream import to_record
from pcdet_env.model.package import Package
from pcdet_env.store.cache import Cache


def unpacked_folder() -> Path:
    """Beside the prefixes, not in the cache, because hard links cannot cross file systems."""
    return home_folder() / "pkgs"


def _is_intact(folder: Path) -> bool:
    try:
        entries = json.loads((folder / "info" / "paths.json").read_bytes())["paths"]
        files = (entry for entry in entries if entry["path_type"] == "hardlink" and "sha256" in entry)
        return all(sha256_of(folder / entry["_path"]) == entry["sha256"] for entry in files)
    except (OSError, ValueError, KeyError):
        return False


def discard_damaged(packages: Iterable[Package]) -> list[str]:
    """rattler trusts what it unpacked earlier; after this it unpacks the damaged ones again."""
    folders = [folder for package in packages if (folder := unpacked_folder() / package.stem).is_dir()]
    with ThreadPoolExecutor() as pool:
        damaged = [
            folder for folder, ok in zip(folders, pool.map(_is_intact, folders), strict=True) if not ok
        ]
    for folder in damaged:
        shutil.rmtree(folder)
    return [folder.name for folder in damaged]


def link_packages(cache: Cache, packages: Iterable[Package], prefix: Path) -> None:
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
