"""Gets one file by one route, and goes on from the last byte after a stall, a cut or a refusal."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path

import requests

from pcdet_env.network import setbacks
from pcdet_env.network.routes import Route
from pcdet_env.network.session import session_for
from pcdet_env.network.setbacks import Setback

CONNECT_SECONDS = 15
STALL_SECONDS = 40.0
FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 30
_FEWEST_BYTES = 4096  # a connection that brings fewer in STALL_SECONDS has stalled too
_MAX_BYTES = 16 * 2**30  # where the size is not known beforehand

# When each server may be asked again. Its request to wait holds for all our connections to it.
_busy_until: dict[str, float] = {}


@dataclass(frozen=True)
class Watcher:
    """Whoever waits for a download: hears of long waits, and can call it off."""

    say: Callable[[str], None] = lambda _: None
    stop: threading.Event = field(default_factory=threading.Event)

    def pause(self, seconds: float = 0) -> None:
        if self.stop.wait(max(seconds, 0)):
            raise CancelledError


@dataclass
class Transfer:
    route: Route
    path: Path
    """Holds what has arrived so far."""
    name: str
    watcher: Watcher = field(default_factory=Watcher)
    size: int | None = None
    is_pinned: bool = False
    """Its hash will be checked. Any other file can change on the server between two requests."""
    wants_body: bool = True
    """Without it, this is a HEAD request that every server understands."""
    headers: Mapping[str, str] = field(default_factory=dict)
    _version: str = ""
    _has_connected: bool = False

    def run(self) -> requests.Response:
        """Returns the last response, for its headers. Raises the Setback that made it give up."""
        most, failures, server = self._held(), 0, str(self.route)
        while True:
            self.watcher.pause(_busy_until.get(server, 0) - time.monotonic())
            started = time.monotonic()
            try:
                return self._attempt()
            except setbacks.ERRORS as error:
                setback = setbacks.from_error(error, self._has_connected)
            except Setback as raised:
                setback = raised
            has_advanced = self._held() >= most + _FEWEST_BYTES
            most, failures = max(most, self._held()), 0 if has_advanced else failures + 1
            if setback.tries == 1 or failures >= setback.tries:
                raise setback
            wait = min(FIRST_WAIT_SECONDS * 2 ** (failures - 1), _LONGEST_WAIT_SECONDS) if failures else 0
            if setback.wait_seconds:
                _busy_until[server] = time.monotonic() + setback.wait_seconds
                self.watcher.say(f"{self.name}: the server asks us to wait {setback.wait_seconds:.0f} s.")
            elif time.monotonic() - started >= STALL_SECONDS:
                self.watcher.say(f"{self.name}: {setback}. Going on from {self._held() / 1e6:.0f} MB.")
            self.watcher.pause(wait)

    def _held(self) -> int:
        return self.path.stat().st_size

    def _attempt(self) -> requests.Response:
        headers = dict(self.headers)
        if self._held() and self.is_pinned:
            headers["Range"] = f"bytes={self._held()}-"
        elif self._held() and self._version:
            headers |= {"Range": f"bytes={self._held()}-", "If-Range": self._version}
        with session_for(self.route.proxies).get(
            self.route.url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS)
        ) as response:
            self._has_connected = True
            if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and "Range" in headers:
                return response  # nothing is left to send
            if not response.ok:
                raise setbacks.refusal(response)
            if self.wants_body and response.status_code != HTTPStatus.NOT_MODIFIED:
                self._receive(response)
            return response

    def _extent(self, response: requests.Response) -> tuple[int, int | None]:
        """Where in the file this response starts, and the size of the whole file if it is stated."""
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if response.status_code == HTTPStatus.PARTIAL_CONTENT and part:
            return int(part[1]), int(part[2]) if part[2].isdigit() else None
        return 0, response.raw.length_remaining

    def _receive(self, response: requests.Response) -> None:
        start, total = self._extent(response)
        # A login page must not take the place of what has arrived.
        is_page = "text/html" in response.headers.get("Content-Type", "") and (total or 0) < self._held()
        if (self.is_pinned and is_page and not start) or (self.size and total and total != self.size):
            raise Setback("it sent a login page or another file, not the one with the pinned sha256")
        if start > self._held():
            raise Setback("it sent another part of the file than the one asked for")
        tag = response.headers.get("ETag", "W/")  # If-Range takes no weak tag
        self._version = response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag
        os.truncate(self.path, start)  # a server that knows no ranges starts again
        with self.path.open("ab") as file:
            checked_at, checked_bytes = time.monotonic(), start
            # read1 returns whatever has arrived, so a cut loses nothing.
            while chunk := response.raw.read1(2**20, decode_content=False):
                file.write(chunk)
                self.watcher.pause()
                if file.tell() > (self.size or _MAX_BYTES):
                    file.truncate(0)
                    raise Setback("it sent more than the whole file")
                if file.tell() >= checked_bytes + _FEWEST_BYTES:
                    checked_at, checked_bytes = time.monotonic(), file.tell()
                elif time.monotonic() - checked_at > STALL_SECONDS:
                    raise setbacks.stalled()
        if self._held() < (total or self.size or 0):
            raise setbacks.cut()
