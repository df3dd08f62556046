"""Runs `uv pip install` through the user's indexes and proxies."""

import os
from collections.abc import Sequence
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.redact import redact
from pcdet_env.lock.recipes import tool
from pcdet_env.network.download import local_path
from pcdet_env.network.pip_config import (
    pip_find_links,
    pip_has_no_index,
    pip_indexes,
    pip_settings,
    public_index,
)
from pcdet_env.store.fetcher import fetcher_env


class UvFailed(UserError):
    """Its message is what uv said."""


def _from_pip_settings() -> dict[str, str]:
    """uv reads none of pip's settings. Where pip has none, uv's own files decide."""
    (main, *extras), settings = pip_indexes(), pip_settings()
    # pip passes over a folder that is not there, and uv stops.
    links = [link for link in pip_find_links() if not (path := local_path(link)) or path.exists()]
    values = {
        "UV_DEFAULT_INDEX": "" if main == public_index() else main,
        "UV_INDEX": " ".join(extras),
        "UV_INDEX_STRATEGY": "unsafe-best-match" if extras else "",  # as pip chooses among indexes
        "UV_FIND_LINKS": ",".join(links),
        "UV_INSECURE_HOST": " ".join(settings.unverified_hosts),
        "UV_SYSTEM_CERTS": "1",
        "SSL_CERT_FILE": "".join(settings.certificates),
        "SSL_CLIENT_CERT": settings.client_certificate,
        "ALL_PROXY": settings.proxies.https,
    }
    return {name: value for name, value in values.items() if value}


def uv_pip_install(arguments: Sequence[str | Path], folder: Path) -> list[str]:
    """Returns the lines that it printed."""
    # uv starts the Python that it installs for, and a cluster's may find its libpython only this way.
    libraries = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
    variables = _from_pip_settings() | fetcher_env() | libraries
    for name in ("UV_CONSTRAINT", "UV_OVERRIDE"):  # those of the active environment, which may be another
        variables.pop(name, None)
    lines: list[str] = []
    command: list[str | Path] = [tool("uv"), "pip", "install", "--color=never", "--no-progress", *arguments]
    if pip_has_no_index() and "--no-index" not in arguments:
        command.append("--no-index")
    exit_code, _ = Children().run(command, variables, lines.append, folder)
    if exit_code:
        raise UvFailed(redact("".join(line for line in lines if not line.startswith("Using ")).rstrip()))
    return lines
