"""A recipe's sources come from wherever the user's pip would look, whatever else pip is told."""

import random
from itertools import chain, repeat

import pytest
from loopback import sha256

from pcdet_env.base import project
from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.network.pip_config import public_index
from pcdet_env.store.cache import Cache
from pcdet_env.store.sources import _read_pins, fetch_sources

SMALL, LARGE = "Small_One-1.0.tar.gz", "large-2.0-cp310-cp310-manylinux1_x86_64.whl"
DATA = {SMALL: b"small", LARGE: random.Random(0).randbytes(100_000)}
DECOYS = ("large-2.0-cp39-cp39-manylinux1_x86_64.whl", "large-2.0-cp310-cp310-win_amd64.whl", "large-2.0.zip")


def index_files(with_hashes=True):
    files = DATA | dict.fromkeys(DECOYS, b"decoy")
    links = (f"../../files/{name}" + f"#sha256={sha256(data)}" * with_hashes for name, data in files.items())
    page = "".join(f'<a href="{link}">file</a>' for link in sorted(links)).encode()
    return {f"/files/{name}": data for name, data in files.items()} | {
        f"/simple/{name}/": page for name in ("small-one", "large")
    }


@pytest.fixture
def fetch(home, tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/sources.txt").write_text(
        f"\ufeff--no-binary small.one\r\nsmall.one==1.0 --hash=sha256:{sha256(DATA[SMALL])}  # why\r\n"
        f"large==2.0 \\\r\n  --hash=sha256:{sha256(DATA[LARGE])}\r\n"
    )

    def fetch():
        cache = Cache(tmp_path)
        folder = fetch_sources(cache, tmp_path / "recipe", Children())
        assert {path.name: path.read_bytes() for path in folder.iterdir()} == DATA
        assert list(folder.parent.iterdir()) == [folder] and folder in cache.ledger.paths()

    return fetch


@pytest.fixture
def index(serve, fetch, monkeypatch):
    server = serve(index_files())
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    return server


@pytest.mark.parametrize("with_hashes", [True, False])
def test_a_rerun_fetches_only_what_is_missing(index, fetch, with_hashes):
    index.files = index_files(with_hashes)
    index.faulty, index.faults = LARGE, chain(["cuts"] * 2, repeat((503, {})))
    with pytest.raises(UserError, match=r"could not be downloaded\. large 2\.0"):
        fetch()
    index.faults = iter(())
    index.requests.clear()
    fetch()
    asked = [(path, headers["Range"]) for path, headers in index.requests]
    assert asked == [("/simple/large/", None), (f"/files/{LARGE}", "bytes=40000-")]


@pytest.mark.parametrize(
    "setting",
    [
        "PIP_REQUIRE_VIRTUALENV=true",
        "PIP_CONSTRAINT=CONSTRAINTS",
        "PIP_ONLY_BINARY=:all:",
        "PIP_NO_INDEX=1",
        "PIP_TIMEOUT=soon",
        "PIP_CERT=/deleted.pem",
        "PIP_PROXY=http://DEAD",
        "PIP_FIND_LINKS=/deleted http://DEAD",
        "PIP_CONFIG_FILE=CONSTRAINTS",
    ],
)
def test_no_setting_of_pip_stops_it(index, fetch, home, monkeypatch, dead_address, setting):
    name, value = setting.replace("DEAD", dead_address).split("=")
    monkeypatch.setenv(name, value.replace("CONSTRAINTS", str(home("constraints.txt", "large==9\n"))))
    fetch()


def test_an_extra_index_in_pip_conf_with_a_password(serve, fetch, home, monkeypatch, dead_address):
    server = serve(index_files())
    server.login = "Basic bWU6aHUvc2gj"
    page = server.files["/simple/large/"].replace(b"../..", server.url.encode())
    server.files["/simple/large/"] = page
    text = f"[global]\nindex_url = http://{dead_address}\n[install]\nextra-index-url =\n"
    text += f"  http://me:hu/sh#@{server.address}/simple/\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home("pip.conf", text)))
    fetch()


def test_a_folder_of_files_needs_no_network(fetch, tmp_path, monkeypatch):
    (tmp_path / "wheelhouse").mkdir()
    for name, data in DATA.items():
        (tmp_path / "wheelhouse" / name).write_bytes(data)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheelhouse"))
    fetch()


def test_the_public_index_serves_what_the_users_lacks_through_pixis_proxy(serve, index, fetch, home):
    index.files, proxy = {}, serve(index_files())
    settings = f'[mirrors]\n"{public_index()}" = ["http://public.test/simple"]\n'
    home(
        ".pixi/config.toml",
        f'{settings}[proxy-config]\nhttp = "{proxy.url}"\nnon-proxy-hosts = ["127.0.0.1"]',
    )
    fetch()
    assert index.requests and all(url.startswith("http://public.test/") for url, _ in proxy.requests)


def test_a_line_without_a_hash_is_refused(fetch, tmp_path):
    (tmp_path / "recipe/sources.txt").write_text("large>=2\n")
    with pytest.raises(UserError, match="has the line `large>=2`"):
        fetch()


def test_every_hash_of_our_recipes_is_read():
    for path in project.TEMPLATE.glob("recipes/*/sources.txt"):
        assert len(_read_pins(path)) == path.read_text().count("--hash")
