"""Whole builds through the user's mirror."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import rattler

DEFAULT = "torch21-cu118"


@pytest.fixture
def mirror(built, tmp_path):
    """A mirror on loopback, set in the clone's pixi configuration, and a cache that lacks one package."""
    full_cache = Path(built.env["PCDET_ENV_CACHE"])
    cache = shutil.copytree(
        full_cache, tmp_path / "cache", copy_function=os.link, ignore=lambda *_: ["locks"]
    )
    next(cache.glob("downloads/noarch/pip-*")).unlink()
    built.env["PCDET_ENV_CACHE"] = str(cache)

    class Handler(BaseHTTPRequestHandler):
        fault = None

        def do_GET(self):
            data = (full_cache / "downloads" / self.path.removeprefix("/t/hush-token/")).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write({None: data, "drops": data[:1000], "alters": data[::-1]}[self.fault])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://me:hush-password@127.0.0.1:{server.server_port}/t/hush-token"
        (built.root / ".pixi").mkdir()
        channel = rattler.Channel("conda-forge").base_url
        (built.root / ".pixi/config.toml").write_text(f'[mirrors]\n"{channel}" = ["{address}"]\n')
        yield Handler
        server.shutdown()


@pytest.mark.parametrize(("fault", "message"), [("drops", "could not be downloaded"), ("alters", "sha256")])
def test_a_bad_download_from_the_users_mirror(built, mirror, fault, message):
    built.change_answer(43)
    mirror.fault = fault
    output = built.build(DEFAULT, status=1)
    assert message in output and "pip-" in output
    mirror.fault = None
    assert built.answer() == 42
    built.build(DEFAULT)
    assert built.answer() == 43
    assert "hush" not in output + "".join(log.read_text() for log in built.root.glob(".pcdet-env/logs/*"))


def test_corrupt_cache_entries_are_replaced(built, mirror):
    cache = Path(built.env["PCDET_ENV_CACHE"])
    for path in (*cache.glob("channel/*/extra-*"), *cache.glob("downloads/*/libzlib-*")):
        path.unlink()
        path.write_bytes(b"junk")
    assert "Building extra" in built.build(DEFAULT, "--reinstall")
    assert built.answer() == 42
