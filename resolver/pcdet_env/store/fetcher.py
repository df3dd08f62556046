"""Runs pip, uv and apt. What they print names the user's mirrors and proxies, so it never reaches a log."""

import os
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.redact import redact
from pcdet_env.network.routes import proxy_choices

_BREAKING_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME")
_LINES_SHOWN = 12


class FetcherFailed(UserError):
    """Its message is the program's last lines."""


def _proxy_variables() -> dict[str, str]:
    """These programs read neither pixi's settings nor conda's."""
    if not (proxies := proxy_choices()[0]):
        return {}
    values = {"http_proxy": proxies.http, "https_proxy": proxies.https, "no_proxy": ",".join(proxies.bypass)}
    return {spelling: value for name, value in values.items() if value for spelling in (name, name.upper())}


def fetcher_env() -> dict[str, str]:
    """The user's proxies and indexes, without the search paths that can break these programs."""
    kept = {name: value for name, value in os.environ.items() if name not in _BREAKING_VARIABLES}
    return kept | _proxy_variables() | {"PYTHONNOUSERSITE": "1"}


def run_fetcher(children: Children, command: Sequence[str | Path], **variables: str) -> None:
    last_lines: deque[str] = deque(maxlen=_LINES_SHOWN)
    status, _ = children.run(command, fetcher_env() | variables, last_lines.append)
    if status:
        raise FetcherFailed(redact("".join(last_lines).rstrip()))
