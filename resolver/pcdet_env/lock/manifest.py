"""Keeps pixi.toml in step: an entry for each environment, and the tools' pins."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomlkit

from pcdet_env.base.documents import read_text
from pcdet_env.base.files import write_text
from pcdet_env.lock.solve import solve
from pcdet_env.model.package import Package
from pcdet_env.model.spec import read_list

TOOLS = "default"
_OLDEST_GLIBC = "2.17"  # CentOS 7, which clusters still run


def _read(root: Path) -> Any:
    return tomlkit.parse(read_text(root / "pixi.toml"))


def add_environment(root: Path, name: str) -> None:
    manifest = _read(root)
    if name not in manifest["environments"]:
        manifest["environments"][name] = ["locked"]
        write_text(root / "pixi.toml", tomlkit.dumps(manifest))


def _pins(packages: Iterable[Package]) -> Any:
    table = tomlkit.table()
    for package in sorted(packages, key=lambda package: package.name):
        table[package.name] = tomlkit.inline_table()
        table[package.name].update(version=f"=={package.version}", build=package.build, sha256=package.sha256)
    return table


def pin_tools(root: Path) -> int:
    """Pins every package of the tools' environment, so that the uncommitted pixi.lock cannot drift."""
    manifest = _read(root)
    packages = solve([*read_list(root / "envs" / "tools.txt"), f"__glibc =={_OLDEST_GLIBC}"])
    manifest["feature"]["tools"]["dependencies"] = _pins(packages)
    write_text(root / "pixi.toml", tomlkit.dumps(manifest))
    return len(packages)
