"""Reaches conda-forge the way the user's pixi does: through its mirrors, proxy and credentials."""

import functools
import json
import os

import rattler
from rattler.config import Config
from rattler.exceptions import ConfigError

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.model.package import UPSTREAM, Package

NETWORK_ADVICE = "Check the network and pixi's mirror and proxy settings (`pixi config list`), then rerun."


@functools.cache
def _config() -> Config:
    locations = Config.config_search_paths("pixi")
    if root := project.find_root():
        locations.append((root / ".pixi" / "config.toml", False))
    try:
        return Config.load_from_locations([location for location in locations if location[0].is_file()])
    except ConfigError as error:
        raise UserError(f"pixi's configuration cannot be read: {error}") from None


def client() -> rattler.Client:
    if credentials := _config().authentication_override_file:
        os.environ.setdefault("RATTLER_AUTH_FILE", str(credentials))
    return rattler.Client.from_config(_config())


def gateway() -> rattler.Gateway:
    return rattler.Gateway(client=client())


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
