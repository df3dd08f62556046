"""Brings what builds need, in the background: sources, downloads, and unpacked packages that are intact."""

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from rich import filesize

from pcdet_env.base.children import Children
from pcdet_env.base.progress import Progress
from pcdet_env.lock.recipes import Recipe
from pcdet_env.model.package import Package
from pcdet_env.network.transfer import Watcher
from pcdet_env.store.cache import Cache
from pcdet_env.store.download import Downloads
from pcdet_env.store.sources import fetch_sources, sources_folder
from pcdet_env.store.unpacked import discard_damaged


class Supplies:
    """Everything arrives in the order in which it is first asked for."""

    def __init__(self, cache: Cache, children: Children, progress: Progress) -> None:
        self._cache, self._children, self._progress = cache, children, progress
        self._watcher = Watcher(progress.say)
        self.downloads = Downloads(cache, self._watcher)
        self._source_pool = ThreadPoolExecutor(1)
        self._sources: dict[Path, Future[Path]] = {}
        self._verified: set[Package] = set()
        self._verifying = threading.Lock()

    def close(self) -> None:
        self._source_pool.shutdown(wait=False, cancel_futures=True)
        self.downloads.close()

    def _fetch_sources(self, recipe: Recipe) -> Path:
        is_new = (recipe.folder / "sources.txt").exists() and not sources_folder(
            self._cache, recipe.folder
        ).exists()
        with self._progress.step(f"Fetching the sources of {recipe.name}") if is_new else nullcontext():
            return fetch_sources(self._cache, recipe.folder, self._children, self._watcher)

    def sources(self, recipe: Recipe) -> Future[Path]:
        if recipe.folder not in self._sources:
            self._sources[recipe.folder] = self._source_pool.submit(self._fetch_sources, recipe)
        return self._sources[recipe.folder]

    def download(self, packages: Sequence[Package]) -> None:
        """Shows the progress of those that the cache lacks."""
        if absent := [package for package in packages if not self._cache.path(package).exists()]:
            size = sum(package.size for package in absent)
            with self._progress.step(
                f"Fetching {len(absent)} packages ({filesize.decimal(size)})"
            ) as advance:
                self.downloads.wait(absent, advance)
        self.downloads.wait(packages)

    def verify(self, packages: Iterable[Package]) -> None:
        # Under the lock, so that no thread links to a package that another is about to discard.
        with self._verifying:
            packages = set(packages) - self._verified
            if damaged := discard_damaged(packages):
                self._progress.say(f"Unpacking again, because their files were changed: {', '.join(damaged)}")
            self._verified |= packages

    def fetch(self, packages: Sequence[Package]) -> None:
        self.downloads.wait(packages)
        self.verify(packages)
