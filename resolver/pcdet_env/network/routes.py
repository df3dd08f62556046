"""Puts the tools' settings together: which addresses to try for a URL, and through which proxies."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pcdet_env.network.condarc import conda_settings
from pcdet_env.network.pip_config import pip_settings
from pcdet_env.network.pixi_config import pixi_settings
from pcdet_env.network.settings import Proxies, Settings
from pcdet_env.network.urls import server_of


@dataclass(frozen=True)
class Route:
    url: str = field(repr=False)
    proxies: Proxies

    @property
    def proxy(self) -> str:
        try:
            url = urlsplit(self.url)
            return self.proxies.for_server(url.scheme, url.hostname or "", url.port)
        except ValueError:
            return ""

    def __str__(self) -> str:
        return server_of(self.url) + (f" through the proxy {server_of(self.proxy)}" if self.proxy else "")


def tool_settings() -> list[Settings]:
    return [pixi_settings(), conda_settings(), pip_settings()]


def mirrors_of(url: str) -> list[str]:
    """pixi's mirrors if it has any for this URL, else conda's, else the URL itself."""
    for settings in tool_settings():
        if starts := [start for start in settings.mirrors if url.startswith(start)]:
            start = max(starts, key=len)
            return [mirror + url.removeprefix(start) for mirror in settings.mirrors[start]]
    return [url]


def proxy_choices() -> list[Proxies]:
    """The best first. A proxy in the variables or in pixi's settings is never bypassed.

    conda's and pip's may be left over from another network, so with those a direct connection is tried too.
    """
    conda, pip = conda_settings().proxies, pip_settings().proxies
    if general := Proxies.from_variables() or pixi_settings().proxies:
        return list(filter(None, (general, conda, pip)))
    return [*filter(None, [conda]), Proxies(), *filter(None, [pip])]


def routes_to(urls: Iterable[str], preferred: Proxies | None = None) -> list[Route]:
    """`preferred` are the proxies of the tool whose settings named these URLs."""
    choices = [*filter(None, [preferred]), *proxy_choices()]
    distinct: dict[tuple[str, str], Route] = {}
    for mirror in (mirror for url in urls for mirror in mirrors_of(url)):
        for route in (Route(mirror, proxies) for proxies in choices):
            distinct.setdefault((route.url, route.proxy), route)
    return list(distinct.values())
