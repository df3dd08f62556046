"""What the user installed into a prefix with pip, uv or a setup.py."""

import base64
import csv
import json
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcdet_env.base.files import files_under, sha256_of
from pcdet_env.base.redact import redact
from pcdet_env.workspace.contents import site_packages
from pcdet_env.workspace.home import SETUP

if TYPE_CHECKING:
    from importlib.metadata import PathDistribution

    from packaging.requirements import Requirement

    from pcdet_env.model.version import Version

EASY_INSTALL = "easy-install.pth"
_LOCKED = SETUP / "distributions.json"
_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")
# Careless packages install these at the top level, and importing one may run anything.
_NO_MODULES = {"setup", "conftest", "test", "tests", "examples", "docs", "scripts", "tools", "__pycache__"}


@dataclass(frozen=True)
class Distribution:
    prefix: Path
    entry: Path
    """Its .dist-info, .egg-info, .egg-link or .egg in site-packages."""

    @property
    def name(self) -> str:
        stem = self.entry.stem if self.entry.suffix == ".egg-link" else self.entry.stem.partition("-")[0]
        return canonical_name(stem)

    @property
    def version(self) -> str:
        return str(self._metadata.metadata.get("Version", "0"))

    @cached_property
    def search_path(self) -> Path | None:
        """The line of easy-install.pth through which `setup.py develop` or `install` makes it importable."""
        if self.entry.suffix == ".egg-link":
            return self.entry.parent / self.entry.read_text().partition("\n")[0].strip()
        return self.entry if self.entry.suffix == ".egg" else None

    @cached_property
    def _metadata(self) -> "PathDistribution":
        from importlib.metadata import PathDistribution  # too slow to import for `status`

        folder = self.search_path
        inner = [*folder.glob("EGG-INFO"), *folder.glob("*.egg-info")] if folder else []
        own = [path for path in inner if canonical_name(path.stem) == self.name]
        return PathDistribution([*own, *inner, self.entry][0])

    def requirements(self, python: "Version") -> list["Requirement"]:
        from packaging.requirements import InvalidRequirement, Requirement

        markers = {"python_version": str(python.series), "python_full_version": f"{python}", "extra": ""}
        found = []
        for text in self._metadata.requires or ():
            with suppress(InvalidRequirement):  # pip has accepted it, and knows best
                found.append(Requirement(text))
        return [each for each in found if not each.marker or each.marker.evaluate(markers)]

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path, self.prefix)

    def _unlisted_files(self) -> Iterator[Path]:
        """setuptools' own commands keep no list."""
        tops = [] if self.search_path else (self._metadata.read_text("top_level.txt") or "").split()
        for path in (self.entry, *(self.entry.parent / f"{top}{end}" for top in tops for end in ("", ".py"))):
            yield from files_under(path) if path.is_dir() else [path]
        yield from (path for top in tops for path in self.entry.parent.glob(f"{top}.*.so"))
        scripts = self._metadata.entry_points.select(group="console_scripts")
        yield from (self.prefix / "bin" / script.name for script in scripts)

    @cached_property
    def files(self) -> Mapping[str, str]:
        """Those that exist, relative to the prefix, each with the hash that RECORD gives or none."""
        if listing := self.entry.suffix == ".dist-info" and self._metadata.read_text("RECORD"):
            rows = (row for row in csv.reader(listing.splitlines()) if len(row) > 1)
            hashes = {self.entry.parent / row[0]: row[1] for row in rows}
        else:
            hashes = dict.fromkeys(self._unlisted_files(), "")
        found = {self._relative(path): digest for path, digest in hashes.items() if os.path.lexists(path)}
        return {name: digest for name, digest in found.items() if not name.startswith("../")}

    @property
    def are_files_known(self) -> bool:
        """distutils left nothing but one file of metadata."""
        lists = (self._metadata.read_text(name) for name in ("RECORD", "top_level.txt"))
        return self.search_path is not None or any(lists)

    def wrote(self, name: str) -> bool:
        """Whether the file is just as this distribution installed it."""
        if not self.files.get(name) or not (self.prefix / name).is_file():
            return False
        digest = base64.urlsafe_b64encode(bytes.fromhex(sha256_of(self.prefix / name))).decode().rstrip("=")
        return self.files[name] == f"sha256={digest}"

    @cached_property
    def modules(self) -> list[str]:
        """What `import` can name at the top level."""
        site = f"{self._relative(self.entry.parent)}/"
        code = (name for name in self.files if name.startswith(site) and name.endswith((".py", ".so")))
        tops = {name.removeprefix(site).split("/")[0].split(".")[0] for name in code}
        if self.search_path or self.is_editable:
            tops = set((self._metadata.read_text("top_level.txt") or self.name.replace("-", "_")).split())
        return sorted(top for top in tops - _NO_MODULES if top.isidentifier() and not top.startswith("__"))

    @cached_property
    def _origin(self) -> Mapping[str, Any]:
        try:
            return dict(json.loads(self._metadata.read_text("direct_url.json") or "{}"))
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


def canonical_name(name: str) -> str:
    from packaging.utils import canonicalize_name

    return canonicalize_name(name)


def install_command(environment: str, arguments: Iterable[str]) -> str:
    return shlex.join(["pixi", "run", "-e", environment, "pip", "install", *arguments])


def distributions(prefix: Path) -> list[Distribution]:
    site = site_packages(prefix)
    entries = sorted(site.iterdir()) if site else []
    # An interrupted pip leaves what it was removing under a name that starts with a tilde.
    return [
        Distribution(prefix, entry)
        for entry in entries
        if entry.name.endswith(_METADATA) and not entry.name.startswith("~")
    ]


def remember_locked(prefix: Path) -> None:
    stamps = {each.entry.name: int(each.entry.stat().st_mtime) for each in distributions(prefix)}
    (prefix / _LOCKED).write_text(json.dumps(stamps))


def pip_installs(prefix: Path) -> list[Distribution]:
    try:
        locked, installed_at = json.loads((prefix / _LOCKED).read_bytes()), (prefix / _LOCKED).stat().st_mtime
    except (OSError, ValueError):
        return []  # a damaged prefix must not stand in the way of its replacement

    def is_reinstalled(entry: Path) -> bool:
        return (entry / "INSTALLER").is_file() and (entry / "INSTALLER").stat().st_mtime > installed_at

    found = distributions(prefix)
    return [each for each in found if each.entry.name not in locked or is_reinstalled(each.entry)]


def only_in(prefix: Path, other: Path | None, environment: str) -> str | None:
    """Says which pip installs the other build lacks, and how to get them there."""
    held = {(each.name, each.version) for each in pip_installs(other)} if other else set()
    lacking = [each for each in pip_installs(prefix) if (each.name, each.version) not in held]
    arguments = [argument for each in lacking for argument in each.pip_arguments()]
    names = ", ".join(each.name for each in lacking)
    return (
        f"Only that build held {names}. To get them back: {install_command(environment, arguments)}"
        if lacking
        else None
    )
