"""conda-forge as py-rattler sees it, reached through the user's mirrors, proxies and credentials."""

import functools
import json
import sys
from typing import TYPE_CHECKING

import rattler

from pcdet_env.base.errors import UserError
from pcdet_env.model.package import UPSTREAM, Package

if TYPE_CHECKING:
    from pcdet_env.network.relay import Relay


@functools.cache
def _relay() -> "Relay":
    # Imported late, because checking a lock needs this module but no network.
    from pcdet_env.network.relay import Relay
    from pcdet_env.network.transfer import Watcher

    return Relay(rattler.Channel(UPSTREAM).base_url, Watcher(functools.partial(print, file=sys.stderr)))


def client() -> rattler.Client:
    return _relay().client()


def gateway() -> rattler.Gateway:
    from pcdet_env.network.pixi_config import pixi_config

    return rattler.Gateway.from_config(pixi_config(), client=client())


def unreadable(error: Exception) -> UserError:
    """What to raise when the gateway or the client fails."""
    from pcdet_env.network.setbacks import ADVICE

    why = _relay().problem or f"  {error}"
    _relay.cache_clear()  # one that has given up stays so
    return UserError(f"{UPSTREAM} cannot be read:\n{why}\n{ADVICE}")


def download_url(package: Package) -> str:
    return f"{rattler.Channel(UPSTREAM).base_url}{package.subdir}/{package.file}"


def from_record(record: rattler.RepoDataRecord) -> Package:
    return Package.from_json(json.loads(record.to_json()) | {"channel": UPSTREAM, "file": record.file_name})


def to_record(package: Package, url: str) -> rattler.RepoDataRecord:
    record = rattler.PackageRecord(
        package.name,
        package.version,
        package.build,
        package.build_number,
        package.subdir,
        noarch=package.noarch or None,
        depends=list(package.depends),
        constrains=list(package.constrains),
        sha256=bytes.fromhex(package.sha256),
        size=package.size,
        python_site_packages_path=package.python_site_packages_path or None,
    )
    return rattler.RepoDataRecord(record, package.file, url, url.rsplit("/", 2)[0] + "/")
