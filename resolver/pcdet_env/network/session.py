"""requests, set up with the user's proxies, certificates and credentials."""

import os
import ssl
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import DEFAULT_CA_BUNDLE_PATH
from urllib3.exceptions import InsecureRequestWarning

from pcdet_env.network.credentials import signed
from pcdet_env.network.routes import Route, tool_settings
from pcdet_env.network.settings import Proxies
from pcdet_env.network.urls import server_of

_KEPT_CONNECTIONS = 64  # the solver asks for dozens of small files at once
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Where Debian, Red Hat and SUSE keep the system's authorities. conda-forge's OpenSSL looks in none of them.
_SYSTEM_CERTIFICATES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
)


def _authorities() -> list[Path]:
    named = [os.environ.get(variable, "") for variable in _CERTIFICATE_VARIABLES]
    named += [path for settings in tool_settings() for path in settings.certificates]
    paths = dict.fromkeys(filter(None, (DEFAULT_CA_BUNDLE_PATH, *_SYSTEM_CERTIFICATES, *named)))
    return [Path(path).expanduser() for path in paths]


@cache
def _tls_context(verifies: bool) -> ssl.SSLContext:
    """Trusts what any of the tools trusts. A file that is gone matters only to a server that needs it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for path in _authorities():
        with suppress(OSError):
            context.load_verify_locations(*((None, path) if path.is_dir() else (path, None)))
    for settings in (each for each in reversed(tool_settings()) if each.client_certificate):
        key = Path(settings.client_key).expanduser() if settings.client_key else None
        with suppress(OSError):
            context.load_cert_chain(Path(settings.client_certificate).expanduser(), key, password="")
    return context


def _verifies(url: str) -> bool:
    server = server_of(url)
    names = {"*", server, server.rpartition(":")[0]}
    return all(names.isdisjoint(settings.unverified_hosts) for settings in tool_settings())


class _Adapter(HTTPAdapter):
    """Decides for each request, so that a redirect gets the proxy and the credentials of its own server."""

    def __init__(self, proxies: Proxies) -> None:
        super().__init__(pool_maxsize=_KEPT_CONNECTIONS)
        self._proxies = proxies

    def send(self, request: requests.PreparedRequest, *_: Any, **options: Any) -> requests.Response:
        url = str(request.url)
        proxy = Route(url, self._proxies).proxy
        options |= {"proxies": {"all": proxy} if proxy else {}, "verify": _verifies(url)}
        return super().send(signed(request), **options)

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        server, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return server, pool | ({"ssl_context": _tls_context(verify)} if server["scheme"] == "https" else {})

    def cert_verify(self, *_: Any) -> None:
        """The context already holds the authorities, which this would load again for each connection."""


@cache
def session_for(proxies: Proxies) -> requests.Session:
    warnings.simplefilter("ignore", InsecureRequestWarning)  # only where the user's settings ask for that
    session = requests.Session()
    session.trust_env = False  # the adapter reads the variables, along with the other settings
    session.headers["Accept-Encoding"] = "identity"  # a range counts the bytes as they are sent
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter(proxies))
    return session
