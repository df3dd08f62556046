"""Reads the configuration of conda, mamba and micromamba."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
import rattler

from pcdet_env.base.documents import read_yaml, typed
from pcdet_env.base.errors import UserError
from pcdet_env.model.package import UPSTREAM
from pcdet_env.network.settings import Proxies, Settings
from pcdet_env.network.urls import escaped

_NAMES = (".condarc", "condarc", ".mambarc")
_TRUE, _FALSE = ("true", "yes", "on", "1", "truststore"), ("false", "no", "off", "0")


class _Condarc(msgspec.Struct):
    channels: tuple[str, ...] = ()
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    custom_multichannels: dict[str, tuple[str, ...]] = {}
    mirrored_channels: dict[str, tuple[str, ...]] = {}
    proxy_servers: dict[str, str] = {}
    ssl_verify: str = ""
    client_ssl_cert: str = ""
    client_ssl_cert_key: str = ""


def _files() -> Iterator[Path]:
    """In conda's order: the later ones win."""
    variables = os.environ
    roots = [variables.get("CONDA_ROOT"), variables.get("MAMBA_ROOT_PREFIX")]
    if conda := variables.get("CONDA_EXE"):
        roots.append(str(Path(conda).parent.parent))
    home = Path.home()
    folders = [Path("/etc/conda"), Path("/var/lib/conda"), *map(Path, filter(None, roots))]
    folders += [platformdirs.user_config_path("conda"), home / ".conda"]
    for folder in folders:
        yield from (folder / name for name in _NAMES)
        yield from sorted(folder.glob("condarc.d/*.y*ml"))
    yield from (home / ".condarc", home / ".mambarc")
    if prefix := variables.get("CONDA_PREFIX"):
        yield Path(prefix, ".condarc")
    yield from (Path(variables[name]).expanduser() for name in ("CONDARC", "MAMBARC") if variables.get(name))


def _read(path: Path) -> _Condarc:
    try:
        # The faster parser, in C, refuses a URL between brackets.
        values = typed(read_yaml(path, pure=True) or {}, dict[str, Any])
        given = {key: value for key, value in values.items() if value not in ("", "null", "~")}
        return typed(given, _Condarc)
    except (UserError, ValueError, msgspec.ValidationError):
        # It is another tool's file, so it stops nothing. The parser's words could quote a password.
        print(f"warning: {path} is ignored, because it is not a valid conda configuration.", file=sys.stderr)
        return _Condarc()


def _mirrors_in(condarc: _Condarc) -> list[str]:
    urls = [*condarc.mirrored_channels.get(UPSTREAM, ()), *condarc.custom_multichannels.get(UPSTREAM, ())]
    for server in filter(None, (condarc.custom_channels.get(UPSTREAM), condarc.channel_alias)):
        urls.append(f"{server.rstrip('/')}/{UPSTREAM}")
    urls += [url for url in condarc.channels if url.rstrip("/").endswith(f"/{UPSTREAM}")]
    return [f"{escaped(url).rstrip('/')}/" for url in map(os.path.expandvars, urls) if "://" in url]


@cache
def conda_settings() -> Settings:
    readable = [path for path in dict.fromkeys(_files()) if os.access(path, os.R_OK) and path.is_file()]
    from_variables = _Condarc(
        channels=tuple(os.environ.get("CONDA_CHANNELS", "").split(",")),
        channel_alias=os.environ.get("CONDA_CHANNEL_ALIAS", ""),
        ssl_verify=os.environ.get("CONDA_SSL_VERIFY", ""),
    )
    winner_first = [from_variables, *map(_read, reversed(readable))]

    def first(name: str) -> str:
        return os.path.expandvars(next(filter(None, (getattr(each, name) for each in winner_first)), ""))

    original = rattler.Channel(UPSTREAM).base_url
    # The channel itself comes last, because an old .condarc often names a mirror that has closed.
    mirrors = dict.fromkeys([*(url for each in winner_first for url in _mirrors_in(each)), original])
    servers = {key: url for each in reversed(winner_first) for key, url in each.proxy_servers.items()}
    http, https = (os.path.expandvars(servers.get(scheme, "")) for scheme in ("http", "https"))
    verify = first("ssl_verify")
    return Settings(
        mirrors={original: tuple(mirrors)},
        proxies=Proxies.of(http, https),
        certificates=() if verify.lower() in ("", *_TRUE, *_FALSE) else (verify,),
        unverified_hosts=("*",) if verify.lower() in _FALSE else (),
        client_certificate=first("client_ssl_cert"),
        client_key=first("client_ssl_cert_key"),
    )
