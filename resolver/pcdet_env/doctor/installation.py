"""What an environment holds, read from its files."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

from packaging.utils import canonicalize_name

from pcdet_env.workspace.home import SETUP

KEY_PACKAGES = (
    *("torch", "torchvision", "numpy", "numba", "spconv", "cumm", "pccm", "ccimport"),
    *("SharedArray", "pcdet_ops", "pcdet"),
)
_SITE_NAMES = ("site-packages", "dist-packages")


@dataclass(frozen=True)
class Installed:
    name: str
    version: str
    files: Distribution

    @property
    def is_stand_in(self) -> bool:
        """It installs nothing, and only keeps pip from fetching the real package of that name."""
        listed = self.files.files
        return listed is not None and all(path.parts[0].endswith(".dist-info") for path in listed)


@dataclass(frozen=True)
class Installation:
    version: str
    prefixes: tuple[Path, ...]
    """A venv's own folder, then its base."""
    path: tuple[Path, ...]
    suffixes: tuple[str, ...]
    folders: Mapping[str, Path]
    """Where each of the key packages that is present would be imported from."""

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> "Installation":
        prefixes, path = (tuple(dict.fromkeys(map(Path, facts[key]))) for key in ("prefixes", "path"))
        folders = {name: Path(folder) for name, folder in facts["folders"].items() if folder}
        return cls(facts["version"], prefixes, path, tuple(facts["suffixes"]), folders)

    @property
    def is_ours(self) -> bool:
        return any((prefix / SETUP).is_dir() for prefix in self.prefixes)

    @cached_property
    def packages(self) -> dict[str, Installed]:
        """Of two with one name, the one that comes first on sys.path."""
        found: dict[str, Installed] = {}
        for files in distributions(path=list(map(str, self.path))):
            with suppress(OSError, ValueError, TypeError):  # what an interrupted pip left behind
                metadata = files.metadata
                if name := canonicalize_name(metadata.get("Name", "")):
                    found.setdefault(name, Installed(name, metadata.get("Version", ""), files))
        return found

    def conda_packages(self) -> dict[str, str]:
        records = (
            path.stem.rsplit("-", 2) for prefix in self.prefixes for path in prefix.glob("conda-meta/*.json")
        )
        return {name: " ".join(rest) for name, *rest in sorted(records)}

    def _editable_projects(self) -> Iterator[Path]:
        for package in self.packages.values():
            with suppress(ValueError, KeyError, TypeError):
                origin = json.loads(package.files.read_text("direct_url.json") or "{}")
                if origin["dir_info"]["editable"]:
                    yield Path(unquote(urlparse(origin["url"]).path))

    def libraries_in(self, folder: Path) -> Iterator[Path]:
        """The libraries under a package's folder, leaving out modules for other Pythons."""
        for parent, _, names in os.walk(folder):
            yield from (Path(parent, name) for name in sorted(names) if self._is_loadable(name))

    def _is_loadable(self, name: str) -> bool:
        return name.endswith(".so") and (".cpython-" not in name or name.endswith(self.suffixes[0]))

    def libraries(self, *projects: Path) -> list[Path]:
        """Every library that can be imported, also from `projects`. A project's data is never walked."""
        found: dict[Path, Path] = {}
        seen = {"torch"}  # an earlier folder hides a later one's package of the same name
        for folder in dict.fromkeys((*projects, *self.path, *self._editable_projects())):
            if (
                folder.name == "lib-dynload"
                or not os.access(folder, os.R_OK | os.X_OK)
                or not folder.is_dir()
            ):
                continue
            for entry in sorted(folder.iterdir()):
                if entry.name in seen:
                    continue
                is_regular = os.access(entry / "__init__.py", os.F_OK)
                if is_regular or self._is_loadable(entry.name):
                    seen.add(entry.name)
                if self._is_loadable(entry.name):
                    found.setdefault(entry.resolve(), entry)
                elif is_regular or folder.name in _SITE_NAMES:
                    found.update((path.resolve(), path) for path in self.libraries_in(entry))
        return [path for path in found.values() if path.is_file()]
