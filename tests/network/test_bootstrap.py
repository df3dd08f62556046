"""The first install of the tools, by bin/ and the real pixi, from channels of empty packages."""

import base64
import os
import shutil
import subprocess

import pytest
import tomllib
from loopback import channel_files, sha256

from pcdet_env.base import project

PIXI = os.environ.get("PIXI_EXE", str(project.root() / "bin" / "pixi"))
PINNED = [("tool", "2.0", ["library 2.*"]), ("library", "2.0", []), ("other", "2.0", [])]
EARLIER = [("tool", "1.0", ["library 1.*"]), ("library", "1.0", []), ("other", "1.0", [])]
FILES = channel_files("/conda-forge", *PINNED, *EARLIER)


@pytest.fixture
def channel(serve):
    """Stands for conda-forge itself, under another name than its mirrors have."""
    server = serve()
    server.url = server.url.replace("127.0.0.1", "localhost")
    return server


@pytest.fixture
def install(channel, home, tmp_path):
    root = tmp_path / "clone"
    shutil.copytree(project.TEMPLATE / "bin", root / "bin")
    lines = [
        "[workspace]",
        'name = "a"',
        f'channels = ["{channel.url}/conda-forge"]',
        'platforms = ["linux-64"]',
    ]
    lines.append("[dependencies]")
    for name, version, _ in PINNED:
        digest = sha256(FILES[f"/conda-forge/linux-64/{name}-{version}-0.tar.bz2"])
        lines.append(f'{name} = {{version = "=={version}", build = "0", sha256 = "{digest}"}}')
    (root / "pixi.toml").write_text("\n".join(lines) + "\n")

    def install(exit_code=0, command=("bin/install-tools", PIXI), **variables):
        """Returns what it said, and what is installed."""
        result = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
        assert result.returncode == exit_code, result.stderr
        records = root.glob(".pixi/envs/default/conda-meta/*.json")
        return result.stderr, " ".join(sorted(path.name.removesuffix("-0.json") for path in records))

    install.manifest = root / "pixi.toml"
    return install


@pytest.mark.parametrize(
    "text",
    [
        "channel_alias: URL/  # the lab's",
        "\ufeffchannels:\r\n  - defaults\r\n  - 'URL/conda-forge/'\r\n",
        'custom_channels: {conda-forge: "${MIRROR}"}',
        "channel_alias: http://mirror.test\nproxy_servers:\n  http: URL",
    ],
)
def test_a_mirror_that_only_condarc_names(serve, home, channel, install, text):
    url = serve(FILES).url
    home(".condarc", text.replace("URL", url))
    assert install(MIRROR=url) == ("", "library-2.0 other-2.0 tool-2.0")
    assert not channel.requests


def test_a_mirror_with_a_password(serve, home, install):
    mirror = serve(FILES)
    mirror.login = "Basic " + base64.b64encode(b'me@lab:a/"\\n@%x b').decode()
    home(".condarc", f"channel_alias: http://me%40lab:${{PASSWORD}}@{mirror.address}")
    assert install(PASSWORD='a/"\\n@%x%20b') == ("", "library-2.0 other-2.0 tool-2.0")


def test_pixi_config_file_with_any_pixi(serve, home, channel, install):
    path = home("lab.toml", f'[mirrors]\n"{channel.url}" = ["{serve(FILES).url}"]')
    assert install(PIXI_CONFIG_FILE=str(path))[1] == "library-2.0 other-2.0 tool-2.0"


def test_a_closed_mirror_stops_nothing_and_its_password_is_not_shown(serve, home, channel, install):
    home(".condarc", f"channel_alias: http://me:hush'hush@{serve().address}/t/hush")
    pinned = install.manifest.read_text()
    said, _ = install(exit_code=1)
    assert "could not install the tools" in said and "hush" not in said
    assert install.manifest.read_text() == pinned
    channel.files = FILES
    assert install() == ("", "library-2.0 other-2.0 tool-2.0")


@pytest.mark.parametrize(
    ("withdrawn", "installed"),
    [("other", "library-2.0 other-1.0 tool-2.0"), ("tool", "library-1.0 other-2.0 tool-1.0")],
)
def test_a_withdrawn_tool_gives_way_to_an_earlier_one(channel, install, withdrawn, installed):
    kept = [package for package in PINNED if package[0] != withdrawn]
    channel.files = channel_files("/conda-forge", *kept, *EARLIER, (withdrawn, "3.0", []))
    said, found = install()
    assert found == installed and "no longer offers" in said and withdrawn in said
    assert ("sha256" in install.manifest.read_text()) == (withdrawn == "other")


def test_the_manifest_has_no_table_that_pixi_deprecates():
    assert "system-requirements" not in tomllib.loads((project.TEMPLATE / "pixi.toml").read_text())
