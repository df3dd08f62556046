"""Lets py-rattler read a channel through our downloads.

Its own client waits for ever on a stall, cannot resume, and knows only pixi's settings. So it is given a
mirror on loopback, which fetches each file as any other download is fetched and then hands it over.
"""

import os
import secrets
import shutil
import tempfile
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer

import rattler

from pcdet_env.base.errors import UserError
from pcdet_env.network.download import Unavailable, by_any_route, fetch
from pcdet_env.network.native import NATIVE_SCHEMES, native_client
from pcdet_env.network.routes import Route, mirrors_of, routes_to
from pcdet_env.network.setbacks import Setback
from pcdet_env.network.transfer import Transfer, Watcher

_ADDRESS = "127.0.0.80"  # on loopback, but not the address that the user's own proxy rules speak of
_LONGEST_REQUEST_SECONDS = 3600  # the only limit on a stall in an oci, s3 or gcs mirror
_LEAVE_TO_RATTLER = HTTPStatus.BAD_GATEWAY  # on which it goes to the next mirror with its own client
_MISSING = {HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN}  # S3 calls a missing file forbidden
# These keep rattler's cache of the channel's index working.
_REQUEST_HEADERS = ("If-None-Match", "If-Modified-Since")
_RESPONSE_HEADERS = ("Cache-Control", "Content-Encoding", "ETag", "Last-Modified")


class _Handler(BaseHTTPRequestHandler):
    server: "Relay"

    def do_GET(self) -> None:
        with suppress(ConnectionError), tempfile.NamedTemporaryFile(prefix="pcdet-env-") as file:
            status, headers = self._answer(Path(file.name))
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if status == HTTPStatus.OK and self.command == "GET":
                shutil.copyfileobj(file, self.wfile)

    do_HEAD = do_GET

    def _answer(self, path: Path) -> tuple[int, dict[str, str]]:
        relay = self.server
        if not self.path.startswith(relay.private_path):
            return HTTPStatus.NOT_FOUND, {}
        if relay.is_down:
            return HTTPStatus.FAILED_DEPENDENCY, {}
        name = self.path.removeprefix(relay.private_path)
        try:
            return by_any_route(routes_to([relay.channel + name]), lambda route: self._get(route, name, path))
        except Unavailable as error:
            relay.problem = str(error)
            if any(setback.status in _MISSING for _, setback in error.failures):
                return HTTPStatus.NOT_FOUND, {}
        except (UserError, OSError) as error:
            relay.problem = str(error)
        relay.is_down = True
        return HTTPStatus.FAILED_DEPENDENCY, {}

    def _get(self, route: Route, name: str, path: Path) -> tuple[int, dict[str, str]]:
        try:
            return self._fetch(route, name, path, wants_body=self.command == "GET")
        except Setback as setback:
            if setback.status not in _MISSING or not Path(name).name.startswith("repodata"):
                raise
        # A mirror need not offer every form of the index. If it has the plain one, we stay with it.
        plain = Route(f"{route.url.rpartition('/')[0]}/repodata.json", route.proxies)
        self._fetch(plain, name, path, wants_body=False)
        return HTTPStatus.NOT_FOUND, {}

    def _fetch(self, route: Route, name: str, path: Path, wants_body: bool) -> tuple[int, dict[str, str]]:
        os.truncate(path, 0)
        if route.url.startswith(NATIVE_SCHEMES):
            return _LEAVE_TO_RATTLER, {}
        asked = {key: self.headers[key] for key in _REQUEST_HEADERS if key in self.headers}
        response = fetch(
            Transfer(route, path, name, self.server.watcher, wants_body=wants_body, headers=asked)
        )
        headers = {"Content-Length": str(path.stat().st_size)}
        if response is None:
            return HTTPStatus.OK, headers
        headers |= {key: response.headers[key] for key in _RESPONSE_HEADERS if key in response.headers}
        is_unchanged = response.status_code == HTTPStatus.NOT_MODIFIED
        return HTTPStatus.NOT_MODIFIED if is_unchanged else HTTPStatus.OK, headers


class Relay(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, channel: str, watcher: Watcher) -> None:
        super().__init__((_ADDRESS, 0), _Handler)
        self.channel, self.watcher = channel, watcher
        self.private_path = f"/{secrets.token_urlsafe()}/"
        """Keeps the machine's other users from reading the channel with this user's credentials."""
        self.problem = ""
        """Why the last file that failed did so."""
        self.is_down = False
        """Every further request then fails at once, and not after its own retries."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own asks DNS for a name, which can hang

    def client(self) -> rattler.Client:
        own = f"http://{_ADDRESS}:{self.server_address[1]}{self.private_path}"
        mirrors = [url for url in mirrors_of(self.channel) if url.startswith(NATIVE_SCHEMES)]
        return native_client({self.channel: [own, *mirrors]}, _LONGEST_REQUEST_SECONDS, direct=[_ADDRESS])
