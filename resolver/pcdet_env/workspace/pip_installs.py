"""What the user installed into a prefix with pip, uv or a setup.py."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from pcdet_env.base.redact import redact
from pcdet_env.model.distributions import Distribution, entries_in, files_at, read_distribution
from pcdet_env.workspace.contents import site_packages
from pcdet_env.workspace.home import SETUP

EASY_INSTALL = "easy-install.pth"
_LOCKED = SETUP / "distributions.json"
# Careless packages install these at the top level, and importing one may run anything.
_NO_MODULES = {"setup", "conftest", "test", "tests", "examples", "docs", "scripts", "tools"}


@dataclass(frozen=True)
class PipInstall:
    prefix: Path
    entry: Path
    """Its .dist-info, .egg-info, .egg-link or .egg in site-packages."""

    @cached_property
    def search_path(self) -> Path | None:
        """The line of easy-install.pth through which `setup.py develop` or `install` makes it importable."""
        if self.entry.suffix == ".egg-link":
            return self.entry.parent / os.fsdecode(self.entry.read_bytes()).partition("\n")[0].strip()
        return self.entry if self.entry.suffix == ".egg" else None

    @cached_property
    def distribution(self) -> Distribution:
        """Such an install keeps its metadata on its search path."""
        outer, folder = read_distribution(self.entry), self.search_path
        inner = map(
            read_distribution, [*folder.glob("EGG-INFO"), *folder.glob("*.egg-info")] if folder else []
        )
        return next((each for each in inner if each.name == outer.name), outer)

    @property
    def name(self) -> str:
        return self.distribution.name

    @property
    def version(self) -> str:
        return self.distribution.version

    def _unlisted_files(self) -> list[Path]:
        """setuptools' own commands keep no list."""
        site, tops = self.entry.parent, () if self.search_path else self.distribution.modules
        scripts = PathDistribution(self.distribution.metadata).entry_points.select(group="console_scripts")
        paths = [self.entry, *(self.prefix / "bin" / script.name for script in scripts)]
        for top in tops:
            paths += [site / top, site / f"{top}.py", *site.glob(f"{top}.*.so")]
        return [file for path in paths for file in files_at(path)]

    @cached_property
    def files(self) -> list[str]:
        """Relative to the prefix."""
        paths = self.distribution.files() if self.distribution.record else self._unlisted_files()
        return sorted(
            str(path.relative_to(self.prefix)) for path in paths if path.is_relative_to(self.prefix)
        )

    @property
    def are_files_known(self) -> bool:
        """distutils left nothing but one file of metadata."""
        return bool(self.search_path or self.distribution.modules)

    @cached_property
    def modules(self) -> list[str]:
        """What `import` can name at the top level."""
        if self.search_path or self.is_editable:
            tops = set(self.distribution.text("top_level.txt").split() or [self.name.replace("-", "_")])
        else:
            code = (
                name for name in self.files if "/site-packages/" in name and name.endswith((".py", ".so"))
            )
            tops = {name.partition("/site-packages/")[2].split("/")[0].split(".")[0] for name in code}
        return sorted(top for top in tops - _NO_MODULES if top.isidentifier() and not top.startswith("__"))

    @cached_property
    def _origin(self) -> Mapping[str, Any]:
        try:
            return dict(json.loads(self.distribution.text("direct_url.json") or "{}"))
        except (ValueError, TypeError):  # cut short by a full disk, say
            return {}

    @property
    def is_editable(self) -> bool:
        return self.entry.suffix == ".egg-link" or self._origin.get("dir_info", {}).get("editable", False)

    def pip_arguments(self, any_version: bool = False) -> list[str]:
        """What `pip install` needs to get it back."""
        if self.entry.suffix == ".egg-link":
            return ["-e", str(self.search_path)]
        url = self._origin.get("url")
        if not url or f"/{SETUP}/" in url:  # a stand-in is found by its name
            return [self.name if any_version or url else f"{self.name}=={self.version}"]
        if vcs := self._origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        folder = self._origin.get("subdirectory")
        return ["-e"] * self.is_editable + [redact(url) + (f"#subdirectory={folder}" if folder else "")]


def install_command(environment: str, arguments: Iterable[str]) -> str:
    return shlex.join(["pixi", "run", "-e", environment, "pip", "install", *arguments])


def _entries(prefix: Path) -> list[Path]:
    site = site_packages(prefix)
    return entries_in(site) if site else []


def distributions(prefix: Path) -> list[Distribution]:
    return [PipInstall(prefix, entry).distribution for entry in _entries(prefix)]


def remember_locked(prefix: Path) -> None:
    (prefix / _LOCKED).write_text(json.dumps([entry.name for entry in _entries(prefix)]))


def _locked_entries(prefix: Path) -> list[str] | None:
    try:
        return list(json.loads((prefix / _LOCKED).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def locked_names(prefix: Path) -> set[str]:
    """Those that the lock installed, whatever pip has done to them since."""
    return {canonicalize_name(entry.partition("-")[0]) for entry in _locked_entries(prefix) or ()}


def pip_installs(prefix: Path) -> list[PipInstall]:
    if (locked := _locked_entries(prefix)) is None:
        return []  # a damaged prefix must not stand in the way of its replacement
    installed_at = (prefix / _LOCKED).stat().st_mtime

    def is_reinstalled(entry: Path) -> bool:
        return (entry / "INSTALLER").is_file() and (entry / "INSTALLER").stat().st_mtime > installed_at

    added = (entry for entry in _entries(prefix) if entry.name not in locked or is_reinstalled(entry))
    return [PipInstall(prefix, entry) for entry in added]


def only_in(prefix: Path, other: Path | None, environment: str) -> str | None:
    """Says which pip installs the other build lacks, and how to get them there."""
    held = {(each.name, each.version) for each in pip_installs(other)} if other else set()
    locked = locked_names(other) if other else set()
    unlocked = (each for each in pip_installs(prefix) if each.name not in locked)
    lacking = [each for each in unlocked if (each.name, each.version) not in held]
    arguments = [argument for each in lacking for argument in each.pip_arguments()]
    names = ", ".join(each.name for each in lacking)
    return (
        f"Only that build held {names}. To get them back: {install_command(environment, arguments)}"
        if lacking
        else None
    )
