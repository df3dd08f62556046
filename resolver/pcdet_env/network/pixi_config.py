"""Reads the configuration files that pixi reads."""

import os
import re
from functools import cache
from pathlib import Path

from rattler.config import Config

from pcdet_env.base import project
from pcdet_env.base.documents import read_text
from pcdet_env.base.errors import UserError
from pcdet_env.network.settings import Proxies, Settings
from pcdet_env.network.urls import escaped


def _files() -> list[Path]:
    """The later ones win."""
    if os.environ.get("PIXI_NO_CONFIG", "").lower() in ("1", "y", "yes", "t", "true", "on"):
        files = []
    elif named := os.environ.get("PIXI_CONFIG_FILE"):
        files = [Path(named).expanduser()]
        if not files[0].is_file():
            raise UserError(f"PIXI_CONFIG_FILE names {named}, which is not a file. Correct it, or unset it.")
    else:
        files = [path for path, _ in Config.config_search_paths("pixi")]
    if root := project.find_root():
        files.append(root / ".pixi" / "config.toml")
    return [path for path in files if os.access(path, os.R_OK)]


def _read(path: Path) -> Config:
    try:
        return Config.from_toml(read_text(path))
    except ValueError as error:
        # The parser quotes what it rejects, which can be any part of a password. Only its place is passed on.
        line = re.search(r"at line (\d+)", str(error))
        raise UserError(
            f"pixi's configuration {path} cannot be read{f' at line {line[1]}' if line else ''}. Correct it: "
            'mirrors are written "URL" = ["URL"], and in a password / # ? and " are %2F %23 %3F and %22.'
        ) from None


@cache
def pixi_config() -> Config:
    config = Config()
    for path in _files():
        config = config.merge(_read(path))
    return config


def pixi_settings() -> Settings:
    config = pixi_config()
    return Settings(
        mirrors={
            f"{original.rstrip('/')}/": tuple(f"{escaped(url).rstrip('/')}/" for url in mirrors)
            for original, mirrors in config.mirrors.items()
            if mirrors
        },
        proxies=Proxies.of(config.proxy_http, config.proxy_https, tuple(config.proxy_non_proxy_hosts)),
        unverified_hosts=("*",) if config.tls_no_verify else (),
    )
