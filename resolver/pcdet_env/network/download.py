"""Tries one route after another until a file has arrived."""

import os
import shutil
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of
from pcdet_env.network.native import NATIVE_SCHEMES, download_natively
from pcdet_env.network.routes import Route
from pcdet_env.network.setbacks import Setback
from pcdet_env.network.transfer import Transfer, Watcher

T = TypeVar("T")

# Servers that could not be reached. They are tried last from then on, so that only one file waits for them.
_unreachable: set[str] = set()


class Unavailable(UserError):
    """Its message has one line for each route."""

    def __init__(self, failures: Iterable[tuple[Route, Setback]]) -> None:
        self.failures = list(failures)
        lines = (f"  {route}: {setback}" for route, setback in self.failures)
        super().__init__("\n".join(dict.fromkeys(lines)))


def by_any_route(routes: Iterable[Route], get: Callable[[Route], T]) -> T:
    failures = []
    for route in sorted(routes, key=lambda route: str(route) in _unreachable):
        try:
            return get(route)
        except Setback as setback:
            failures.append((route, setback))
            if setback.tries > 1:
                _unreachable.add(str(route))
    raise Unavailable(failures)


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def copy_local(source: Path, path: Path) -> None:
    if not (os.access(source, os.R_OK) and source.is_file()):
        raise Setback("there is no such file", status=HTTPStatus.NOT_FOUND)
    shutil.copyfile(source, path)


def fetch(transfer: Transfer) -> requests.Response | None:
    """Takes any kind of URL. Returns the server's last response, if there is one."""
    route, path = transfer.route, transfer.path
    if source := local_path(route.url):
        copy_local(source, path)
        return None
    if route.url.startswith(NATIVE_SCHEMES):
        download_natively(route.url, path, transfer.watcher)
        return None
    try:
        return transfer.run()
    except Setback as setback:
        if setback.status != HTTPStatus.UNAUTHORIZED:
            raise
        try:
            download_natively(route.url, path, transfer.watcher)  # the login may be in the keyring
        except Setback as native:
            raise (native if native.status else setback) from None
        return None


def download_checked(
    routes: Iterable[Route], sha256: str, partial: Path, watcher: Watcher, name: str, size: int | None = None
) -> None:
    """Completes `partial`, whatever an earlier run left in it. After a failure it holds what has arrived."""

    def get(route: Route) -> None:
        if (source := local_path(route.url)) and source.is_file() and sha256_of(source) != sha256:
            raise Setback(
                "it is not the file with the pinned sha256"
            )  # and must not replace what has arrived
        partial.touch()
        had_a_start = partial.stat().st_size > 0
        fetch(Transfer(route, partial, name, watcher, size, is_pinned=True))
        if (found := sha256_of(partial)) != sha256:
            partial.unlink()
            if had_a_start:
                return get(route)  # the damage may have been in the part that was there before
            raise Setback(f"it sent a file with sha256 {found}, not the pinned {sha256}")

    if not (partial.exists() and sha256_of(partial) == sha256):
        try:
            by_any_route(routes, get)
        finally:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
