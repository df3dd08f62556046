"""Servers on loopback with the faults of real ones, and a user who has no network settings yet."""

import hashlib
import io
import json
import os
import re
import socket
import tarfile
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
import rattler

from pcdet_env.base import project
from pcdet_env.network import condarc, credentials, download, pip_config, pixi_config, session, transfer

CHANNEL = rattler.Channel("conda-forge").base_url
_SETTINGS = r"(?i)(pip|pixi|conda|mamba|xdg|rattler|ssl_cert)|.*_(proxy|ca_bundle)$|netrc"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _head(self, status, length, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": length, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path  # as a proxy it is asked for whole URLs
        server.requests.append((self.path, self.headers))
        data = server.files.get(path)
        if server.login and self.headers["Authorization"] != server.login:
            return self._head(401, 0)
        if data is None:
            return self._head(404, 0)
        fault = next(server.faults, None) if path.endswith(server.faulty) else None
        if isinstance(fault, tuple):
            return self._head(fault[0], 0, fault[1])
        data = server.files[path]  # the faults may have changed it
        if fault == "login page":
            self._head(200, 6, {"Content-Type": "text/html"})
            return self.wfile.write(b"Log in")
        headers = {"ETag": f'"{len(data)}-{sha256(data[:1000])}"'}
        if self.headers["If-None-Match"] == headers["ETag"]:
            return self._head(304, 0, headers)
        start = 0
        if server.knows_ranges and self.headers.get("If-Range", headers["ETag"]) == headers["ETag"]:
            start = int(re.fullmatch(r"(?:bytes=(\d+)-)?", self.headers.get("Range", ""))[1] or 0)
        if start and start >= len(data):
            return self._head(416, 0)
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self._head(206 if start else 200, len(data) - start, headers)
        if self.command == "GET":
            with suppress(OSError):
                self._body(data[::-1] if fault == "alters" else memoryview(data), start, fault)

    do_HEAD = do_GET

    def _body(self, data, start, fault):
        server = self.server
        part = data[start : start + server.piece] if fault in ("cuts", "stalls", "trickles") else data[start:]
        server.sent += len(part)
        self.wfile.write(part)
        if fault == "stalls":
            server.closing.wait()
        position = start + len(part)
        while fault == "trickles" and not server.closing.wait(0.02):
            self.wfile.write(data[position : (position := position + 1)])


class Server(ThreadingHTTPServer):
    """Serves `files`, as a mirror or as a proxy.

    Each request for a path that ends in `faulty` takes the next of `faults`: None, a (status, headers),
    "alters", "login page", or "cuts", "stalls" or "trickles", which happen after `piece` bytes.
    """

    def __init__(self, files=(), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.files, self.requests, self.sent = dict(files), [], 0
        self.faults, self.faulty, self.piece = iter(()), "", 20_000
        self.knows_ranges, self.login, self.closing = True, None, threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *files, **options: servers.enter_context(Server(*files, **options))


@pytest.fixture
def dead_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def _forget_settings():
    remembered = [pixi_config.pixi_config, condarc.conda_settings, pip_config._options, credentials._logins]
    for function in (*remembered, session.session_for, session._tls_context):
        function.cache_clear()
    download._unreachable.clear()
    transfer._busy_until.clear()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A function that writes a file in an empty home folder. No name resolves, and waits are short."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in [name for name in os.environ if re.match(_SETTINGS, name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(project, "find_root", lambda: None)
    monkeypatch.setattr(transfer, "FIRST_WAIT_SECONDS", 0)
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if not host.startswith("127."):
            raise socket.gaierror(socket.EAI_NONAME, "Tests stay on loopback")
        return resolve(host, *rest, **options)

    def write(name, text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
        _forget_settings()
        return folder / name

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    _forget_settings()
    yield write
    _forget_settings()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(transfer, "STALL_SECONDS", 0.4)


def channel_files(folder, *packages):
    """A conda channel of empty packages, each a (name, version, depends)."""
    files, records = {}, {}
    for name, version, depends in packages:
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        record["subdir"] = "linux-64"
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
            for path, content in {
                "index.json": record,
                "paths.json": {"paths": [], "paths_version": 1},
            }.items():
                entry = tarfile.TarInfo(f"info/{path}")
                entry.size = len(text := json.dumps(content).encode())
                tar.addfile(entry, io.BytesIO(text))
        file, data = f"{name}-{version}-0.tar.bz2", archive.getvalue()
        files[f"{folder}/linux-64/{file}"] = data
        records[file] = record | {"sha256": sha256(data), "size": len(data)}
    for subdir, offered in {"linux-64": records, "noarch": {}}.items():
        index = {"info": {"subdir": subdir}, "packages": offered}
        files[f"{folder}/{subdir}/repodata.json"] = json.dumps(index).encode()
    return files
