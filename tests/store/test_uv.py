"""uv gets packages from where the user's pip would."""

import os
import sys
import zipfile

import pytest

from pcdet_env.network import pip_config
from pcdet_env.store.uv import uv_pip_install


@pytest.mark.parametrize(
    "settings",
    [
        "index-url = {simple}",
        "index-url = {empty}\nextra-index-url = {empty}\n  {simple}",
        "no-index = yes\nindex-url = {absent}\nfind-links = {absent} {simple}/only-here",
    ],
)
def test_pips_settings_reach_uv(tmp_path, monkeypatch, settings):
    folder, file = tmp_path / "simple" / "only-here", "only_here-7-py3-none-any.whl"
    folder.mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    with zipfile.ZipFile(folder / file, "w") as wheel:
        wheel.writestr(
            "only_here-7.dist-info/METADATA", "Metadata-Version: 2.1\nName: only-here\nVersion: 7\n"
        )
    (folder / "index.html").write_text(f'<a href="{file}">{file}</a>')
    places = {name: (tmp_path / name).as_uri() for name in ("simple", "empty", "absent")}
    (tmp_path / "pip.conf").write_text(f"[global]\n{settings.format(**places)}\n")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_CONSTRAINT", "of-another-environment.txt")
    monkeypatch.setattr(pip_config, "_files", lambda: [tmp_path / "pip.conf"])
    monkeypatch.setattr(pip_config, "_options", pip_config._options.__wrapped__)
    options = ["--dry-run", "--no-cache", "--no-config", "--prefix=.", f"--python={sys.executable}"]
    assert " + only-here==7\n" in uv_pip_install([*options, "only-here"], tmp_path)
