"""Downloads locked packages in the background, so that the network works while the compilers do."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.progress import Advance
from pcdet_env.lock import upstream
from pcdet_env.model.package import Package
from pcdet_env.network.download import Unavailable, download_checked
from pcdet_env.network.routes import routes_to
from pcdet_env.network.setbacks import ADVICE
from pcdet_env.network.transfer import Watcher
from pcdet_env.store.cache import Cache

_AT_ONCE = 4


def partial_of(path: Path) -> Path:
    """The same in every run, so that a rerun resumes. In a shared cache only its owner may write to it."""
    return path.with_name(f"{path.name}.{os.getuid()}.partial")


class Downloads:
    def __init__(self, cache: Cache, watcher: Watcher | None = None) -> None:
        self._cache, self._watcher = cache, watcher or Watcher()
        self._futures: dict[Package, Future[None]] = {}
        self._pool = ThreadPoolExecutor(_AT_ONCE)

    def _fetch(self, package: Package) -> None:
        if self._cache.holds(package):
            return
        with self._cache.lock(package.file):
            if self._cache.holds(package):  # another run has fetched it meanwhile
                return
            target = self._cache.make_room(package)
            partial = self._cache.claim(partial_of(target))
            routes = routes_to([upstream.download_url(package)])
            try:
                download_checked(routes, package.sha256, partial, self._watcher, package.file, package.size)
            except Unavailable as error:
                raise UserError(f"{package.file} could not be downloaded:\n{error}\n{ADVICE}") from None
            self._cache.share(partial)
            partial.replace(target)

    def start(self, packages: Iterable[Package]) -> None:
        """Packages are fetched in the order in which they are first asked for."""
        for package in packages:
            if package not in self._futures:
                self._futures[package] = self._pool.submit(self._fetch, package)

    def _arrived(self, package: Package) -> int:
        with suppress(FileNotFoundError):
            return partial_of(self._cache.path(package)).stat().st_size
        return package.size if self._futures[package].done() else 0

    def wait(self, packages: Sequence[Package], advance: Advance = lambda *_: None) -> None:
        self.start(packages)
        total = sum(package.size for package in packages)
        for package in packages:
            while wait([self._futures[package]], timeout=1).not_done:
                self._watcher.pause()
                advance(sum(map(self._arrived, packages)), total)
            self._futures[package].result()
        advance(total, total)

    def close(self) -> None:
        self._watcher.stop.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
