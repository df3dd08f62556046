"""What the configuration of one tool (pixi, conda, pip or apt) says about the network."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from pcdet_env.network.urls import proxy_url


@dataclass(frozen=True)
class Proxies:
    """With none set, connections are direct."""

    http: str = field(default="", repr=False)
    https: str = field(default="", repr=False)
    bypass: tuple[str, ...] = ()
    """Domains, addresses and networks, as in `no_proxy`."""

    @classmethod
    def of(cls, http: str | None, https: str | None, bypass: tuple[str, ...] = ()) -> "Proxies":
        """`no_proxy` holds for every tool's proxy."""
        from_variable = getproxies_environment().get("no", "").replace(",", " ").split()
        return cls(
            proxy_url(http) if http else "", proxy_url(https) if https else "", (*bypass, *from_variable)
        )

    @classmethod
    def from_variables(cls) -> "Proxies":
        found = getproxies_environment()
        return cls.of(found.get("http") or found.get("all"), found.get("https") or found.get("all"))

    def __bool__(self) -> bool:
        return bool(self.http or self.https)

    def _bypasses(self, host: str, port: int | None) -> bool:
        for entry in self.bypass:
            with suppress(ValueError):
                if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                    return True
        domains = ",".join(entry.removeprefix("*.") for entry in self.bypass)
        return "*" in self.bypass or bool(proxy_bypass_environment(f"{host}:{port or ''}", {"no": domains}))

    def for_server(self, scheme: str, host: str, port: int | None) -> str:
        return "" if self._bypasses(host, port) else {"http": self.http, "https": self.https}.get(scheme, "")


@dataclass(frozen=True)
class Settings:
    mirrors: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    """For the start of a URL, what to put in its place. All end in a slash."""
    proxies: Proxies = field(default_factory=Proxies)
    certificates: tuple[str, ...] = ()
    """Files and folders of the authorities to trust."""
    unverified_hosts: tuple[str, ...] = ()
    """Those whose certificates are not checked. `*` stands for all."""
    client_certificate: str = ""
    client_key: str = ""
