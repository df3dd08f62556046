"""Solving and downloading follow the same mirrors, proxies, certificates and credentials."""

import asyncio
import base64
import json
import socket
import socketserver
import ssl
import subprocess
import threading
from itertools import chain, repeat
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from loopback import CHANNEL, channel_files
from rattler.index import index_fs

from pcdet_env.base.errors import UserError
from pcdet_env.lock import upstream
from pcdet_env.lock.solve import solve
from pcdet_env.network.download import download_checked
from pcdet_env.network.routes import routes_to
from pcdet_env.network.transfer import Watcher
from pcdet_env.store.cache import Cache
from pcdet_env.store.download import Downloads
from pcdet_env.store.fetcher import fetcher_env

FILES = channel_files("/conda-forge", ("probe", "1.0", []))
INDEX = "/conda-forge/linux-64/repodata.json"
PASSWORD = "hu/s'h@ :#?hush"


def basic(password):
    return f"Basic {base64.b64encode(f'me:{password}'.encode()).decode()}"


def pixi_mirror(url):
    return f'[mirrors]\n"{CHANNEL}" = ["{url}/conda-forge"]\n'


@pytest.fixture
def solves_and_downloads(home, tmp_path):
    def run():
        (package,) = solve(["probe"])
        Downloads(Cache(tmp_path)).wait([package])
        assert Cache(tmp_path).holds(package)
        return package

    return run


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".condarc", "channel_alias: URL"),
        (".condarc", "\ufeffchannels:\r\n  - defaults\r\n  - URL/conda-forge/\r\nssl_verify:\r\n"),
        (".condarc", "custom_channels: {conda-forge: '${MIRROR}'}"),
        (".config/conda/condarc.d/site.yml", "custom_multichannels: {conda-forge: [URL/conda-forge]}"),
        (".mambarc", "mirrored_channels: {conda-forge: [URL/conda-forge]}"),
        (".config/pixi/config.toml", f'[mirrors]\n"{CHANNEL.removesuffix("/conda-forge/")}" = ["URL"]'),
        ("CONDARC", "channel_alias: URL"),
        ("PIXI_CONFIG_FILE", "\ufeff" + pixi_mirror("URL")),
    ],
)
def test_a_mirror_in_any_settings(serve, home, monkeypatch, solves_and_downloads, file, text):
    url = serve(FILES).url
    monkeypatch.setenv("MIRROR", url)
    path = home(file, text.replace("URL", url))
    if file.isupper():
        monkeypatch.setenv(file, str(path))
    solves_and_downloads()


def test_pixis_mirror_replaces_the_channel_and_condas_precedes_it(home):
    home(".condarc", "channel_alias: http://conda.test")
    assert [route.url for route in routes_to([CHANNEL])] == ["http://conda.test/conda-forge/", CHANNEL]
    home(".pixi/config.toml", pixi_mirror("http://pixi.test"))
    assert [route.url for route in routes_to([CHANNEL])] == ["http://pixi.test/conda-forge/"]


def test_a_broken_condarc_stops_nothing(serve, home, solves_and_downloads, capsys):
    home(".condarc", "channels: [http://me:hush@conda.test\nchannels: 1")
    home(".pixi/config.toml", pixi_mirror(serve(FILES).url))
    solves_and_downloads()
    warning = capsys.readouterr().err
    assert ".condarc is ignored" in warning and "hush" not in warning


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("", ""),
        (".pixi/config.toml", '[proxy-config]\nhttp = "http://me:ESCAPED@PROXY"'),
        (".condarc", f'proxy_servers: {{http: "http://me:{PASSWORD}@PROXY"}}'),
        ("pip.conf", f"[global]\nproxy = me:{PASSWORD}@PROXY"),
    ],
)
def test_a_proxy_in_any_settings(serve, home, monkeypatch, solves_and_downloads, file, text):
    proxy = serve(FILES)
    home(".mambarc", "channel_alias: http://mirror.test")
    if not file:
        monkeypatch.setenv("http_proxy", f"http://me:{PASSWORD}@{proxy.address}")
    else:
        path = home(file, text.replace("PROXY", proxy.address).replace("ESCAPED", quote(PASSWORD, safe="")))
        if file == "pip.conf":
            monkeypatch.setenv("PIP_CONFIG_FILE", str(path))
    solves_and_downloads()
    seen = {(urlsplit(url).netloc, headers["Proxy-Authorization"]) for url, headers in proxy.requests}
    assert seen == {("mirror.test", basic(PASSWORD))}


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.test, .lab.test", "mirror.lab.test", True),
        ("*.lab.test", "mirror.lab.test:8080", True),
        ("lab.test", "notlab.test", False),
        ("10.0.0.0/8", "10.1.2.3:81", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("*", "any.test", True),
    ],
)
def test_no_proxy(home, monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert [route.proxy for route in routes_to([f"https://{host}/a"])] == [
        "" if is_direct else "http://proxy.test:3128"
    ]


def test_pixis_proxy_reaches_the_programs_that_we_run(home):
    home(".pixi/config.toml", '[proxy-config]\nhttps = "http://proxy.test:1"\nnon-proxy-hosts = ["lab.test"]')
    assert (fetcher_env()["https_proxy"], fetcher_env()["no_proxy"]) == ("http://proxy.test:1/", "lab.test")


def test_a_proxy_left_over_in_condarc_stops_nothing(serve, home, dead_address, solves_and_downloads):
    home(".condarc", f"channel_alias: {serve(FILES).url}\nproxy_servers:\n  http: http://{dead_address}")
    solves_and_downloads()


@pytest.mark.parametrize("scheme", ["socks5h", "socks"])
def test_a_socks_proxy(serve, home, monkeypatch, solves_and_downloads, scheme):
    mirror = serve(FILES)

    class Socks(socketserver.StreamRequestHandler):
        """Hands every connection to the mirror, whichever name it asks for."""

        rbufsize = 0

        def handle(self):
            self.request.recv(self.request.recv(2)[1], socket.MSG_WAITALL)
            self.request.sendall(b"\5\0")
            self.request.recv(self.request.recv(5)[4] + 2, socket.MSG_WAITALL)
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            mirror.finish_request(self.request, self.client_address)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        home(".pixi/config.toml", pixi_mirror("http://mirror.test"))
        solves_and_downloads()
        proxy.shutdown()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "own.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=lab"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout - -out -"
    path.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    return path


@pytest.mark.parametrize(
    "setting",
    [
        "SSL_CERT_FILE=PEM",
        "REQUESTS_CA_BUNDLE=PEM",
        "PIP_CERT=PEM",
        "PIP_TRUSTED_HOST=127.0.0.1",
        "ssl_verify: PEM",
        "ssl_verify: false",
        "ssl_verify: PEM\nclient_ssl_cert: PEM",
    ],
)
def test_a_private_certificate(serve, home, monkeypatch, certificate, solves_and_downloads, setting):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate)
    tls.verify_mode = ssl.CERT_REQUIRED if "client" in setting else ssl.CERT_NONE
    monkeypatch.setenv("CURL_CA_BUNDLE", "/deleted/long/ago.pem")
    home(".pixi/config.toml", pixi_mirror(serve(FILES, tls=tls).url))
    with pytest.raises(UserError, match="certificate is not trusted"):
        download_checked(routes_to([CHANNEL]), "0" * 64, home("a.partial", ""), Watcher(), "a")
    setting = setting.replace("PEM", str(certificate))
    if "=" in setting:
        monkeypatch.setenv(*setting.split("="))
    home(".condarc", "" if "=" in setting else setting)
    solves_and_downloads()


@pytest.mark.parametrize(
    ("file", "text", "login"),
    [
        (".condarc", f'channel_alias: "http://me:{PASSWORD}@ADDRESS"', basic(PASSWORD)),
        (".netrc", "machine 127.0.0.1 login me password hush", basic("hush")),
        (".rattler/credentials.json", {"BasicHTTP": {"username": "me", "password": "密码"}}, basic("密码")),
        (".rattler/credentials.json", {"BearerToken": "hush"}, "Bearer hush"),
        (".rattler/credentials.json", {"CondaToken": "hush"}, None),
    ],
)
def test_credentials(serve, home, solves_and_downloads, file, text, login):
    mirror = serve(FILES if login else {f"/t/hush{path}": data for path, data in FILES.items()})
    mirror.login = login
    if file != ".condarc":
        home(".pixi/config.toml", pixi_mirror(mirror.url))
    is_text = isinstance(text, str)
    home(file, text.replace("ADDRESS", mirror.address) if is_text else json.dumps({"127.0.0.1": text}))
    solves_and_downloads()
    assert {headers["Authorization"] for _, headers in mirror.requests} == {login}


def test_a_login_that_only_rattler_finds(serve, home, monkeypatch, solves_and_downloads):
    """As one in the keyring is."""
    mirror = serve(FILES)
    mirror.login = "Bearer hush"
    home(".pixi/config.toml", pixi_mirror(mirror.url))
    home(".rattler/credentials.json", json.dumps({"127.0.0.1": {"BearerToken": "hush"}}))
    monkeypatch.setattr("pcdet_env.network.session.signed", lambda request: request)
    solves_and_downloads()


def test_a_redirect_to_another_server_takes_no_password_along(serve, home, solves_and_downloads):
    mirror, storage = serve(FILES), serve(FILES)
    path = "/conda-forge/linux-64/probe-1.0-0.tar.bz2"
    mirror.faulty, mirror.faults = path, repeat((302, {"Location": storage.url + path}))
    home(".pixi/config.toml", pixi_mirror(f"http://me:hush@{mirror.address}"))
    solves_and_downloads()
    assert [headers["Authorization"] for _, headers in storage.requests] == [None]


@pytest.mark.parametrize(
    "text",
    [
        f'[mirrors]\n"{CHANNEL}" = "http://me:hush@DEAD"',
        pixi_mirror(f"http://me:{PASSWORD}@DEAD"),
        pixi_mirror('http://me:hush"hush@DEAD'),
        pixi_mirror("http://me:hush'hush hush@DEAD/t/hush"),
        pixi_mirror("http://me:123/hush@DEAD"),
        pixi_mirror("http://mirror.test") + '[proxy-config]\nhttp = "http://me:hush@DEAD"',
    ],
)
def test_a_failure_names_no_password(home, dead_address, text):
    home(".pixi/config.toml", text.replace("DEAD", dead_address))
    with pytest.raises(
        UserError, match=f"cannot be read at line 2|{dead_address}: the connection was refused"
    ) as error:
        solve(["probe"])
    assert "hush" not in str(error.value)


@pytest.fixture
def large_index(serve, home):
    mirror = serve(FILES | {INDEX: FILES[INDEX] + b" " * 100_000})
    home(".pixi/config.toml", pixi_mirror(mirror.url))
    mirror.faulty = INDEX
    return mirror


def test_the_index_survives_a_bad_link_and_is_kept(large_index, impatient):
    large_index.faults = chain([None] * 3, ["stalls", (429, {})], repeat("cuts"))
    assert solve(["probe"])[0].version == "1.0"
    assert any(headers["Range"] == "bytes=100000-" for _, headers in large_index.requests)
    large_index.requests.clear()
    upstream._relay.cache_clear()  # as in a new run
    assert solve(["probe"])[0].version == "1.0"
    assert not any(headers["Range"] for _, headers in large_index.requests)


@pytest.mark.parametrize("form", ["/shards/", "repodata.json.zst"])
def test_the_compact_forms_of_the_index_are_used(serve, home, tmp_path, form):
    for path, data in channel_files("conda-forge", ("probe", "1.0", []), ("other", "1.0", [])).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    asyncio.run(index_fs(tmp_path / "conda-forge", write_shards=form == "/shards/", force=True))
    files = filter(Path.is_file, tmp_path.glob("conda-forge/**/*"))
    mirror = serve({f"/{path.relative_to(tmp_path)}": path.read_bytes() for path in files})
    home(".condarc", f"channel_alias: {mirror.url}")
    for name in ("probe", "other"):
        upstream._relay.cache_clear()  # as in a new run
        mirror.requests.clear()
        assert solve([name])[0].name == name
        assert any(form in path for path, _ in mirror.requests)


def test_an_index_that_changes_during_a_cut_is_not_spliced(large_index):
    def faults():
        while "Range" not in large_index.requests[-1][1]:
            yield "cuts"
        large_index.files[INDEX] = channel_files("/conda-forge", ("probe", "2.0", []))[INDEX] + b" " * 99_000

    large_index.faults = faults()
    assert solve(["probe"])[0].version == "2.0"


def test_solving_gives_up_on_a_server_that_always_stalls(large_index, impatient):
    large_index.faults, large_index.piece = repeat("stalls"), 0
    with pytest.raises(UserError, match=f"conda-forge cannot be read:\n  {large_index.address}: .* stalled"):
        solve(["probe"])
