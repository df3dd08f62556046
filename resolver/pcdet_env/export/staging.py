"""Has uv choose and unpack packages in a folder aside, as if that held what the environment holds.

The folder gets a stand-in for each present distribution: metadata with no files and no requirements. uv then
takes conda's, the system's and a hand-built torch for installed, and cannot touch any of them.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import InvalidVersion, Version

from pcdet_env.model.distributions import Distribution, distributions_in
from pcdet_env.store.uv import uv_pip_install

_INSTALLED = re.compile(r" \+ ([\w.-]+)==(\S+)")


@dataclass(frozen=True)
class Installer:
    python: Path
    series: str
    """That Python's version, as in lib/python3.11."""
    options: Sequence[str]
    """uv's, for where packages come from and what platform they are for."""


def _valid(versions: Mapping[str, str]) -> dict[str, Version]:
    found = {}
    for name, version in versions.items():
        with suppress(InvalidVersion):
            found[name] = Version(version)
    return found


def pins(versions: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in _valid(versions).items()]


class Stage:
    def __init__(self, folder: Path, installer: Installer, present: Mapping[str, str]) -> None:
        self._folder, self._installer = folder, installer
        self._site = folder / "lib" / f"python{installer.series}" / "site-packages"
        self._site.mkdir(parents=True)
        for name, version in _valid(present).items():
            metadata = self._site / f"{name.replace('-', '_')}-{version}.dist-info"
            metadata.mkdir()
            text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            (metadata / "METADATA").write_text(text, encoding="utf-8")
            (metadata / "RECORD").write_text(
                f"{metadata.name}/METADATA,,\n{metadata.name}/RECORD,,\n", "utf-8"
            )

    def _install(self, *arguments: str) -> dict[str, str]:
        installer = self._installer
        # Copies, so that an edit in one environment reaches neither uv's cache nor another environment.
        options = [f"--python={installer.python}", "--prefix=.", "--only-binary=:all:", "--link-mode=copy"]
        lines = uv_pip_install([*options, *arguments], self._folder)
        return {found[1]: found[2] for line in lines if (found := _INSTALLED.match(line))}

    def resolve(self, requirements: Sequence[str], constraints: Iterable[str]) -> dict[str, str]:
        """The versions that would have to be added."""
        if not requirements:
            return {}
        (self._folder / "constraints.txt").write_text("\n".join(constraints), encoding="utf-8")
        return self._install("--dry-run", "-c", "constraints.txt", *self._installer.options, *requirements)

    def add(self, versions: Mapping[str, str]) -> None:
        if versions:
            self._install("--no-deps", *self._installer.options, *pins(versions))

    def add_own(self, versions: Mapping[str, str], folder: Path) -> None:
        """From that folder alone. uv's cache would keep another copy for every folder."""
        if versions:
            source = ["--no-config", "--no-cache", "--no-index", f"--find-links={folder.as_uri()}"]
            self._install("--no-deps", *source, *pins(versions))

    def added(self) -> list[Distribution]:
        return [each for each in distributions_in(self._site) if (each.metadata / "WHEEL").exists()]

    def files_of(self, distribution: Distribution, site: Path) -> dict[Path, Path]:
        """Where each file belongs in the environment with that site folder, and where it is now."""
        return {
            Path(os.path.normpath(site / os.path.relpath(file, self._site))): file
            for file in distribution.files()
        }
