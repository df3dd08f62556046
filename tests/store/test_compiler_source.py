"""The three routes to nvcc 11.8, against a server on loopback."""

import shutil
from itertools import chain, repeat

import pytest
from loopback import sha256

from pcdet_env.base.children import Children
from pcdet_env.base.documents import typed
from pcdet_env.base.errors import UserError
from pcdet_env.store.compiler_source import CompilerFiles, fetch_compiler

DEBIANS, VENDORS = b"Debian's" * 10_000, b"the vendor's" * 10_000
FILES = {"/debian/pool/nvcc.deb": DEBIANS, "/vendor/nvcc.tar.xz": VENDORS}
needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")


@pytest.fixture
def server(serve):
    return serve(FILES)


@pytest.fixture
def fetch(server, home, tmp_path, monkeypatch):
    files = {
        "override": "GIVEN_NVCC",
        "debian": {"path": "pool/nvcc.deb", "sha256": sha256(DEBIANS)},
        "vendor": {"url": f"{server.url}/vendor/nvcc.tar.xz", "sha256": sha256(VENDORS)},
    }

    def fetch(apt_sources="", apt_settings=""):
        folder = home("apt/sources.list", apt_sources.replace("URL", server.url)).parent
        monkeypatch.setenv("APT_CONFIG", str(home("apt.conf", f'Dir::Etc "{folder}"; {apt_settings}')))
        fetch_compiler(typed(files, CompilerFiles), tmp_path / "compiler", Children())
        return (tmp_path / "compiler").read_bytes()

    return fetch


@needs_apt
def test_a_debian_mirror_comes_first_even_from_a_wrong_shell(fetch, tmp_path, monkeypatch):
    (tmp_path / "libstdc++.so.6").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert fetch("deb URL/tools bookworm main\ndeb URL/debian trixie main\n") == DEBIANS


@pytest.mark.parametrize(
    ("sources", "settings"),
    [
        (
            "deb URL/ubuntu jammy main\ndeb URL/ubuntu jammy-updates main\ndeb URL/yarn/debian stable main\n",
            "",
        ),
        ("nonsense\n", ""),
        ("deb URL/debian bookworm main\n", "broken setting without an end"),
    ],
)
def test_other_vendors_lines_and_a_broken_apt_lead_to_the_vendor(fetch, server, sources, settings):
    assert fetch(sources, settings) == VENDORS
    assert len(server.requests) == 1


def test_a_debian_mirror_that_lacks_the_file_leads_to_the_vendor_unless_that_is_forbidden(fetch, monkeypatch):
    assert fetch("deb URL/partial/debian bookworm main\n") == VENDORS
    monkeypatch.setenv("GIVEN_NVCC", "apt")
    with pytest.raises(UserError, match="nvcc could not be downloaded"):
        fetch("deb URL/partial/debian bookworm main\n")


@needs_apt
def test_a_doubtful_mirror_is_the_last_resort(fetch, server):
    del server.files["/vendor/nvcc.tar.xz"]
    assert fetch("deb URL/debian stable main\n") == DEBIANS


@needs_apt
def test_apts_own_proxy(fetch, server):
    assert (
        fetch("deb http://mirror.test/debian bookworm main\n", f'Acquire::http::Proxy "{server.url}";')
        == DEBIANS
    )


@needs_apt
def test_a_login_that_only_apt_knows(fetch, server, home):
    server.login = "Basic bWU6aHVzaA=="
    home("apt/auth.conf", f"machine {server.url} login me password hush\n")
    assert fetch("deb URL/debian bookworm main\n") == DEBIANS


@pytest.mark.parametrize("sources", ["", pytest.param("deb URL/debian bookworm main\n", marks=needs_apt)])
def test_a_rerun_resumes(fetch, server, sources):
    server.faults = chain(["cuts"], repeat((503, {})))
    with pytest.raises(UserError, match="503"):
        fetch(sources)
    server.faults = iter(())
    assert len(fetch(sources)) == server.sent


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("as_url", [False, True])
def test_the_user_can_supply_either_file(fetch, server, tmp_path, monkeypatch, name, as_url):
    (tmp_path / "copy").write_bytes(FILES[name])
    monkeypatch.setenv("GIVEN_NVCC", server.url + name if as_url else str(tmp_path / "copy"))
    assert fetch() == FILES[name]


@pytest.mark.parametrize("supplied", [False, True])
def test_another_file_is_refused(fetch, server, tmp_path, monkeypatch, supplied):
    server.faults = repeat("alters")
    (tmp_path / "copy").write_bytes(b"something else")
    monkeypatch.setenv("GIVEN_NVCC", str(tmp_path / "copy") if supplied else "")
    with pytest.raises(UserError, match="sha256"):
        fetch()
