"""Downloads locked packages in the background, so that the network works while the compilers do."""

import asyncio
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path

import rattler
from rattler.package_streaming import download_to_path

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing, sha256_of
from pcdet_env.base.progress import Advance
from pcdet_env.base.redact import redact
from pcdet_env.lock import upstream
from pcdet_env.model.package import Package
from pcdet_env.store.cache import Cache

_AT_ONCE = 4
_ATTEMPTS = 3


async def download_checked(client: rattler.Client, url: str, sha256: str, target: Path) -> None:
    """The client retries refused requests by itself, but not a body that breaks off or arrives damaged."""
    name = url.partition("?")[0].rsplit("/", 1)[-1]
    for _ in range(_ATTEMPTS):
        try:
            await download_to_path(client, url, target)
        except Exception as error:  # py-rattler's errors share no base class
            if "No space left" in str(error):
                raise UserError(
                    f"No space left in {target.parent}. Free some, or set PCDET_ENV_CACHE."
                ) from None
            problem = f"{name} could not be downloaded: {redact(str(error))}\n{upstream.NETWORK_ADVICE}"
            continue
        if (found := await asyncio.to_thread(sha256_of, target)) == sha256:
            return
        problem = (
            f"{name} arrived with sha256 {found}, not the pinned {sha256}, and was discarded. "
            "A mirror or proxy is serving another file: check those, then rerun."
        )
    raise UserError(problem)


class Downloads:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._client = upstream.client()
        self._futures: dict[Package, Future[None]] = {}
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _fetch(self, package: Package) -> None:
        async with self._slots:
            if not await asyncio.to_thread(self._cache.holds, package):
                with replacing(self._cache.make_room(package)) as partial:
                    await download_checked(
                        self._client, upstream.download_url(package), package.sha256, partial
                    )
                    self._cache.share(partial)

    def start(self, packages: Iterable[Package]) -> None:
        """Packages are fetched in the order in which they are first asked for."""
        for package in packages:
            if package not in self._futures:
                self._futures[package] = asyncio.run_coroutine_threadsafe(self._fetch(package), self._loop)

    def wait(self, packages: Sequence[Package], advance: Advance = lambda *_: None) -> None:
        self.start(packages)
        done, total = 0, sum(package.size for package in packages)
        for package in packages:
            self._futures[package].result()
            done += package.size
            advance(done, total)

    def close(self) -> None:
        async def cancel_all() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(cancel_all(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
