"""A recipe's sources come from the user's own index, which no log, pack or message gives away."""

import base64
import hashlib
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pcdet_env.network.pip_config import public_index

DEFAULT = "torch21-cu118"
WHEEL = "probe-1.0-py3-none-any.whl"


@pytest.fixture
def index(clone, tmp_path):
    with zipfile.ZipFile(tmp_path / WHEEL, "w") as wheel:
        wheel.writestr("probe-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 1.0\n")
        wheel.writestr("probe-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
    data = (tmp_path / WHEEL).read_bytes()
    pinned = f"probe==1.0 --hash=sha256:{hashlib.sha256(data).hexdigest()}\n"
    (clone.root / "recipes/answer/sources.txt").write_text(pinned)

    class Handler(BaseHTTPRequestHandler):
        fault = None

        def do_GET(self):
            assert self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hush').decode()}"
            is_wheel = self.path.endswith(WHEEL)
            body = data if is_wheel else f'<a href="{WHEEL}">{WHEEL}</a>'.encode()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[::-1] if is_wheel and self.fault else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        clone.env = {name: value for name, value in clone.env.items() if not name.startswith("PIP_")}
        clone.env["PIP_INDEX_URL"] = f"http://me:hush@127.0.0.1:{server.server_port}/our-mirror"
        clone.env["PIP_CONFIG_FILE"] = os.devnull
        (clone.root / ".pixi").mkdir()
        settings = f'[mirrors]\n"{public_index()}" = ["{clone.env["PIP_INDEX_URL"]}"]\n'
        (clone.root / ".pixi/config.toml").write_text(settings)  # so that the last resort is on loopback too
        yield Handler
        server.shutdown()


def test_the_index_is_used_and_kept_private(clone, index, tmp_path):
    index.fault = "alters"
    refusal = clone.build(DEFAULT, status=1)
    assert "sources of answer could not be downloaded" in refusal and "sha256" in refusal
    index.fault = None
    assert "hush" not in refusal + clone.build(DEFAULT)
    clone.run("pack", DEFAULT, "-o", tmp_path / "pack.tar")
    for path in (tmp_path / "pack.tar", *clone.root.glob(".pcdet-env/logs/*")):
        assert b"our-mirror" not in path.read_bytes() and b"me:hush" not in path.read_bytes()
