"""Deletes unused entries of the cache and of the unpacked packages: only those that a ledger lists.

Release 0.1.0 kept no ledger. What it left is entered here, once a sha256 has proved that it is ours.
"""

import re
import time
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pcdet_env.base.files import delete, sha256_of
from pcdet_env.base.progress import Progress
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.store.cache import Cache
from pcdet_env.store.ledger import Ledger
from pcdet_env.store.unpacked import rattler_note, unpacked_folder, unpacked_ledger

_SECONDS_UNTIL_ABANDONED = 24 * 3600  # a younger partial file may be another machine's download
_ARCHIVE_SUFFIX = re.compile(r"\.(conda|tar\.bz2)$")


def adopt_unpacked(packages: Iterable[Package]) -> None:
    for package in packages:
        folder = unpacked_folder() / package.stem
        with suppress(FileNotFoundError):
            if rattler_note(folder).read_bytes().endswith(bytes.fromhex(package.sha256)):
                unpacked_ledger().add(folder)


def adopt_cached(cache: Cache, packages: Iterable[Package], recipes: Path) -> None:
    listed = set(cache.ledger.paths())
    for package in packages:
        if cache.path(package) not in listed and cache.holds(package):
            cache.ledger.add(cache.path(package))
    lists = [*recipes.glob("*/sources.txt"), *recipes.glob("*/compiler.yaml")]
    pinned = {digest for path in lists for digest in re.findall(r"[0-9a-f]{64}", path.read_text("utf-8"))}
    for recipe in {path.parent.name for path in lists}:
        for folder in set(cache.root.glob(f"sources/{recipe}-{'[0-9a-f]' * 12}")) - listed:
            files = list(folder.iterdir())
            if files and all(file.is_file() and sha256_of(file) in pinned for file in files):
                cache.ledger.add(folder)


def _delete_all(ledger: Ledger, paths: Sequence[Path], progress: Progress) -> int:
    if names := [str(path.relative_to(ledger.root)) for path in paths if path.exists()]:
        progress.say("\n  ".join([f"Deleting from {ledger.root}:", *names]))
    freed = 0
    for path in paths:
        try:
            freed += delete(path)
            ledger.forget(path)
        except PermissionError:
            progress.say(f"Kept {path}: it is another user's.")
    return freed


def _name_strangers(folder: Path, strangers: Sequence[Path], progress: Progress, most: int = 5) -> None:
    if strangers:
        names = ", ".join(str(path.relative_to(folder)) for path in sorted(strangers)[:most])
        more = f" and {len(strangers) - most} more" if len(strangers) > most else ""
        progress.say(f"Kept in {folder}, because nothing shows that we wrote them: {names}{more}")


def delete_unpacked(used_stems: Container[str], progress: Progress) -> int:
    ledger = unpacked_ledger()
    unused = [path for path in ledger.paths() if path.name not in used_stems]
    freed = _delete_all(ledger, unused, progress) + sum(delete(rattler_note(path)) for path in unused)
    others = [path for path in ledger.root.glob("[!.]*/") if path.name not in used_stems]
    _name_strangers(ledger.root, others, progress)
    return freed


def _is_abandoned(partial: Path) -> bool:
    return not partial.exists() or time.time() - partial.stat().st_mtime > _SECONDS_UNTIL_ABANDONED


def delete_cached(cache: Cache, used_stems: Container[str], everything: bool, progress: Progress) -> int:
    """Without `everything`, only the downloads that were never finished."""
    listed = cache.ledger.paths()
    unused = [path for path in listed if path.suffix == ".partial" and _is_abandoned(path)]
    if not everything:
        return _delete_all(cache.ledger, unused, progress)
    finished = (path for path in listed if path.suffix != ".partial")
    unused += [path for path in finished if _ARCHIVE_SUFFIX.sub("", path.name) not in used_stems]
    freed = _delete_all(cache.ledger, unused, progress)
    if any(path.is_relative_to(cache.channel(LOCAL)) for path in unused):
        cache.reindex()
    others = {*cache.root.glob("ccache"), *cache.root.glob("sources/[!.]*")}.difference(listed)
    _name_strangers(cache.root, list(others), progress)
    return freed
