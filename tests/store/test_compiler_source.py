"""The three routes to nvcc 11.8, against a server on loopback."""

import functools
import hashlib
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.store.compiler_source import fetch_compiler

FILES = {"debian/pool/nvcc.deb": b"Debian's", "vendor/nvcc.tar.xz": b"the vendor's"}


@pytest.fixture
def server(tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(data)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def fetch(server, tmp_path, monkeypatch):
    debian, vendor = (hashlib.sha256(data).hexdigest() for data in FILES.values())
    routes = {
        "override": "GIVEN_NVCC",
        "debian": {"path": "pool/nvcc.deb", "sha256": debian},
        "vendor": {"url": f"{server}/vendor/nvcc.tar.xz", "sha256": vendor},
    }

    def fetch(apt_sources=""):
        (tmp_path / "sources.list").write_text(apt_sources)
        settings = f'Dir::Etc::SourceList "{tmp_path}/sources.list"; Dir::Etc::SourceParts "{tmp_path}/none";'
        (tmp_path / "apt.conf").write_text(settings)
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        fetch_compiler(routes, tmp_path / "compiler", Children())
        return (tmp_path / "compiler").read_bytes()

    return fetch


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_a_debian_mirror_comes_first_even_from_a_wrong_shell(fetch, server, tmp_path, monkeypatch):
    (tmp_path / "libstdc++.so.6").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert fetch(f"deb {server}/tools bookworm main\ndeb {server}/debian trixie main\n") == b"Debian's"


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_a_broken_apt_is_not_taken_for_having_no_mirror(fetch):
    with pytest.raises(UserError, match="apt cannot list"):
        fetch("nonsense\n")


def test_other_machines_take_the_vendors_archive(fetch, server):
    assert fetch(f"deb {server}/ubuntu jammy main\ndeb {server}/tools stable main\n") == b"the vendor's"


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("as_url", [False, True])
def test_the_user_can_supply_either_file(fetch, server, tmp_path, monkeypatch, name, as_url):
    monkeypatch.setenv("GIVEN_NVCC", f"{server if as_url else tmp_path}/{name}")
    assert fetch() == FILES[name]


@pytest.mark.parametrize("supplied", [False, True])
def test_another_file_is_refused(fetch, tmp_path, monkeypatch, supplied):
    (tmp_path / "vendor/nvcc.tar.xz").write_bytes(b"something else")
    monkeypatch.setenv("GIVEN_NVCC", str(tmp_path / "vendor/nvcc.tar.xz") if supplied else "")
    with pytest.raises(UserError, match="sha256"):
        fetch()
