"""Downloads a file of a Python package by its hash, from wherever the user's pip would look.

pip itself cannot resume in a later run, and settings that have nothing to do with the network stop it.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from pcdet_env.base.errors import UserError
from pcdet_env.network.download import Unavailable, by_any_route, copy_local, download_checked, local_path
from pcdet_env.network.pip_config import pip_find_links, pip_indexes, pip_settings, public_index
from pcdet_env.network.routes import Route, routes_to
from pcdet_env.network.setbacks import ADVICE, Setback
from pcdet_env.network.transfer import Transfer, Watcher
from pcdet_env.network.urls import server_of
from pcdet_env.store.download import partial_of


@dataclass(frozen=True)
class Pin:
    name: str
    version: str
    sha256: str
    python: str = ""
    """Such as 3.10. It narrows the search on an index that lists no hashes."""

    def may_be(self, link: str) -> bool:
        file, fragment = _file_name(link), urldefrag(link).fragment
        try:
            if file.endswith(".whl"):
                name, version, _, tags = parse_wheel_filename(file)
                fits = any(self._fits(tag.abi, tag.platform) for tag in tags)
            else:
                (name, version), fits = parse_sdist_filename(file), True
        except ValueError:
            return False
        if name != canonicalize_name(self.name) or version != Version(self.version) or "/" in file:
            return False
        return fragment == f"sha256={self.sha256}" if fragment.startswith("sha256=") else fits

    def _fits(self, abi: str, platform: str) -> bool:
        is_for_python = abi in ("none", "abi3") or abi.startswith(f"cp{self.python.replace('.', '')}")
        is_for_linux = platform.startswith(("manylinux", "linux")) and platform.endswith("x86_64")
        return is_for_python and (platform == "any" or is_for_linux)


def _file_name(link: str) -> str:
    return unquote(urlsplit(link).path.rpartition("/")[2])


class _Links(HTMLParser):
    def __init__(self, page: Path) -> None:
        super().__init__()
        self.found: list[str] = []
        self.feed(page.read_text("utf-8", errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.found.append(link)


def _with_login_of(page: str, link: str) -> str:
    """The password in an index's URL holds for its files too."""
    own, linked = urlsplit(page), urlsplit(link)
    is_same_server = (own.scheme, server_of(page)) == (linked.scheme, linked.netloc)
    return linked._replace(netloc=own.netloc).geturl() if is_same_server else link


def _links_at(route: Route, name: str, watcher: Watcher) -> list[str]:
    source = local_path(route.url)
    if source and os.access(source, os.R_OK) and source.is_dir() and not (source / "index.html").exists():
        return [path.as_uri() for path in sorted(source.glob("*"))]
    with tempfile.NamedTemporaryFile(prefix="pcdet-env-") as file:
        page = Path(file.name)
        if source:
            base = f"{source.as_uri()}/" if source.is_dir() else route.url
            copy_local(source / "index.html" if source.is_dir() else source, page)
        else:
            base = Transfer(route, page, name, watcher, headers={"Accept": "text/html"}).run().url
        return [_with_login_of(route.url, urljoin(base, link)) for link in _Links(page).found]


def _pages(pin: Pin) -> Iterator[str]:
    """The public index comes last in any case: the hash makes every source as good as another."""
    yield from pip_find_links()
    for index in dict.fromkeys([*pip_indexes(), public_index()]):
        yield f"{index.rstrip('/')}/{canonicalize_name(pin.name)}/"


def download_pinned(
    pin: Pin, folder: Path, watcher: Watcher | None = None, claim: Callable[[Path], Path] = Path
) -> Path:
    """Returns the file, which has its published name. `claim` is told of each path before it is written."""
    watcher, proxies = watcher or Watcher(), pip_settings().proxies

    def get(page: Route) -> Path:
        links = list(filter(pin.may_be, _links_at(page, pin.name, watcher)))
        if not links:
            raise Setback("it offers no file with the pinned sha256")
        for link in sorted(links, key=lambda link: not _file_name(link).endswith(".whl")):
            target = folder / _file_name(link)
            partial = claim(partial_of(target))
            try:
                routes = routes_to([urldefrag(link).url], proxies)
                download_checked(routes, pin.sha256, partial, watcher, target.name)
                return partial.replace(claim(target))
            except Unavailable as error:
                route, setback = error.failures[0]
        raise Setback(str(setback) if str(route) == str(page) else f"its file is at {route}: {setback}")

    try:
        return by_any_route(routes_to(_pages(pin), proxies), get)
    except Unavailable as error:
        raise UserError(f"{pin.name} {pin.version} was looked for at:\n{error}\n{ADVICE}") from None
