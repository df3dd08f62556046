"""Brings rattler-build and patchelf to a pcdet-env that pip installed. In a workspace, pixi brings them."""

import shutil

import tomllib

from pcdet_env.base import project
from pcdet_env.base.documents import read_text
from pcdet_env.base.progress import Progress
from pcdet_env.lock.recipes import tools_prefix
from pcdet_env.lock.solve import solve
from pcdet_env.store.cache import Cache
from pcdet_env.store.supplies import Supplies
from pcdet_env.store.unpacked import link_packages

_TOOLS = ("rattler-build", "patchelf")
_WHOLE = "whole"


def provide_tools(cache: Cache, supplies: Supplies, progress: Progress) -> None:
    """The very builds that pixi.toml pins."""
    if not (prefix := tools_prefix()):
        return
    with cache.lock(f"tools-{prefix.name}"):
        if (prefix / _WHOLE).exists():
            return
        with progress.step(f"Fetching {' and '.join(_TOOLS)}"):
            manifest = tomllib.loads(read_text(project.TEMPLATE / "pixi.toml"))
            pins = manifest["feature"]["tools"]["dependencies"]
            requests = [f"{name} {pins[name]['version']}[sha256={pins[name]['sha256']}]" for name in _TOOLS]
            packages = solve([*requests, "__glibc ==2.17"])
            supplies.fetch(packages)
            shutil.rmtree(prefix, ignore_errors=True)
            link_packages(cache, packages, prefix)
            (prefix / _WHOLE).touch()
