"""rattler's own client, for what only it can reach: oci, s3 and gcs mirrors, and logins in the keyring."""

import asyncio
import errno
import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path

import rattler
import tomlkit
from rattler.config import Config
from rattler.exceptions import ConfigError
from rattler.package_streaming import download_to_path

from pcdet_env.base.errors import UserError
from pcdet_env.network import setbacks, transfer
from pcdet_env.network.pixi_config import pixi_config
from pcdet_env.network.routes import proxy_choices
from pcdet_env.network.setbacks import ADVICE, Setback

NATIVE_SCHEMES = ("oci://", "s3://", "gcs://")


def native_client(
    mirrors: Mapping[str, Sequence[str]], timeout: int | None = None, direct: Sequence[str] = ()
) -> rattler.Client:
    """With these mirrors in the place of pixi's, and no proxy for the hosts in `direct`."""
    if credentials := pixi_config().authentication_override_file:
        os.environ.setdefault("RATTLER_AUTH_FILE", str(credentials))
    settings = tomlkit.parse(pixi_config().to_toml()).unwrap() | {"mirrors": mirrors}
    if proxies := proxy_choices()[0]:
        table = {"http": proxies.http, "https": proxies.https, "non-proxy-hosts": [*proxies.bypass, *direct]}
        settings["proxy-config"] = {key: value for key, value in table.items() if value}
    try:
        return rattler.Client.from_config(Config.from_toml(tomlkit.dumps(settings)), timeout=timeout)
    except (ValueError, ConfigError):
        raise UserError(f"A mirror or proxy in your settings is not a valid URL. {ADVICE}") from None


async def _download(url: str, path: Path, watcher: transfer.Watcher) -> None:
    # The client's timeout is a total, so a stall shows only in the file's size.
    download = asyncio.ensure_future(download_to_path(native_client({}), url, path))
    size = 0
    while not (await asyncio.wait([download], timeout=transfer.STALL_SECONDS))[0]:
        watcher.pause()
        size_before, size = size, path.stat().st_size
        if size == size_before:
            raise setbacks.stalled()
    await download


def download_natively(url: str, path: Path, watcher: transfer.Watcher) -> None:
    """Cannot resume."""
    try:
        asyncio.run(_download(url, path, watcher))
    except (Setback, UserError, CancelledError):
        raise
    except Exception as error:  # py-rattler's errors share no base class
        if "No space left" in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from None
        answer = re.search(r"\((4\d\d) [\w ]+\)", str(error))
        reason = f"the answer was {answer[0][1:-1]}" if answer else "it could not be fetched"
        raise Setback(reason, status=int(answer[1]) if answer else 0) from None
