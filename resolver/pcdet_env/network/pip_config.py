"""Reads where pip's configuration says to get files. Its rules on what to install do not bind our sources."""

import configparser
import os
import sys
from functools import cache
from pathlib import Path

import platformdirs

from pcdet_env.base.documents import read_text
from pcdet_env.network.settings import Proxies, Settings
from pcdet_env.network.urls import escaped

_SECTIONS = ("global", "install", "download")
_ALIASES = {"pypi-url": "index-url"}


def _files() -> list[Path]:
    """In pip's order: the later ones win."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    folders = [*map(Path, platformdirs.site_config_dir("pip", multipath=True).split(":")), Path("/etc")]
    if not Path(named).is_file():
        folders += [Path.home() / ".pip", platformdirs.user_config_path("pip")]
    return [*(folder / "pip.conf" for folder in folders), Path(named)]


def _option_name(key: str) -> str:
    name = key.lower().replace("_", "-")
    return _ALIASES.get(name, name)


@cache
def _options() -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {name: {} for name in _SECTIONS}
    for path in (path for path in _files() if os.access(path, os.R_OK) and path.is_file()):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(path))
        except configparser.Error:
            # The parser's words could quote a password.
            print(f"warning: {path} is ignored, because it is not a valid pip.conf.", file=sys.stderr)
            continue
        for name in filter(parser.has_section, _SECTIONS):
            sections[name] |= {_option_name(key): value for key, value in parser.items(name)}
    variables = {
        _option_name(name.removeprefix("PIP_")): value
        for name, value in os.environ.items()
        if name.startswith("PIP_") and value
    }
    return sections["global"] | sections["install"] | sections["download"] | variables


def _url(location: str) -> str:
    return escaped(location) if ":/" in location else Path(location).expanduser().absolute().as_uri()


def public_index() -> str:
    from pip._internal.models.index import PyPI  # asked of pip, since no file of ours names a server

    return PyPI.simple_url


def pip_indexes() -> list[str]:
    """The main index, which is the public one unless another is set, and then the extra ones."""
    main = _options().get("index-url") or public_index()
    return [_url(location) for location in (main, *_options().get("extra-index-url", "").split())]


def pip_has_no_index() -> bool:
    return _options().get("no-index", "").lower() in ("y", "yes", "t", "true", "on", "1")


def pip_find_links() -> list[str]:
    return [_url(location) for location in _options().get("find-links", "").split()]


def pip_settings() -> Settings:
    options = _options()
    return Settings(
        proxies=Proxies.of(options.get("proxy"), options.get("proxy")),
        certificates=(options["cert"],) if "cert" in options else (),
        unverified_hosts=tuple(options.get("trusted-host", "").split()),
        client_certificate=options.get("client-cert", ""),
    )
