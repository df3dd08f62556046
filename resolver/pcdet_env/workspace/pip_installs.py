"""What the user installed with pip: found in one prefix, and carried into the next or named."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name

from pcdet_env.base.redact import redact
from pcdet_env.workspace.home import SETUP

_OURS = SETUP / "distributions.json"
_METADATA = (".dist-info", ".egg-info", ".egg-link", ".egg")


@dataclass(frozen=True)
class PipInstall:
    name: str
    arguments: str
    """What to give `pip install` to get it back."""
    files: tuple[Path, ...]
    """Relative to the prefix; empty where the installer kept no list."""

    def command(self, environment: str) -> str:
        return f"pixi run -e {environment} pip install {self.arguments}"


def site_packages(prefix: Path) -> Path:
    # conda's Python 3.10 also has a link named python3.1.
    return next(path for path in prefix.glob("lib/python3.*/site-packages") if not path.parent.is_symlink())


def _metadata_stamps(prefix: Path) -> dict[str, int]:
    entries = (path for path in site_packages(prefix).iterdir() if path.name.endswith(_METADATA))
    return {path.name: int(path.stat().st_mtime) for path in entries}


def remember_installed(prefix: Path) -> None:
    (prefix / _OURS).write_text(json.dumps(_metadata_stamps(prefix)))


def _name(metadata: str) -> str:
    return canonicalize_name(
        Path(metadata).stem.partition("-")[0] if "egg-link" not in metadata else Path(metadata).stem
    )


def _describe(prefix: Path, metadata: Path) -> PipInstall:
    name = _name(metadata.name)
    if metadata.suffix == ".egg-link":
        return PipInstall(name, "-e " + shlex.quote(metadata.read_text().partition("\n")[0]), ())
    distribution = PathDistribution(metadata)
    version = metadata.stem.split("-")[1:2]
    arguments = shlex.quote("==".join([name, *version]))
    if origin := json.loads(distribution.read_text("direct_url.json") or "{}"):
        vcs = origin.get("vcs_info")
        url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
        arguments = ("-e " if origin.get("dir_info", {}).get("editable") else "") + shlex.quote(redact(url))
    listed = (distribution.files or []) if metadata.suffix == ".dist-info" else []
    files = (
        Path(os.path.relpath(metadata.parent / file, prefix)) for file in listed if file.suffix != ".pyc"
    )
    return PipInstall(name, arguments, tuple(files))


def pip_installs(prefix: Path) -> list[PipInstall]:
    if not (prefix / _OURS).exists() or not any(prefix.glob("lib/python3.*/site-packages")):
        return []  # a damaged prefix must not stand in the way of its replacement
    ours = json.loads((prefix / _OURS).read_bytes())
    added = [name for name, stamp in _metadata_stamps(prefix).items() if ours.get(name) != stamp]
    return [_describe(prefix, site_packages(prefix) / name) for name in sorted(added)]


def _obstacle(install: PipInstall, old: Path, new: Path) -> str | None:
    if install.name in map(_name, _metadata_stamps(new)) or any(
        (new / file).exists() for file in install.files
    ):
        return "it would replace a locked package"
    if site_packages(old).relative_to(old) != site_packages(new).relative_to(new):
        return "Python's version changed"
    if any(".so" in file.suffixes for file in install.files):
        return "it holds compiled code, which may be tied to the old build"
    if not install.files or any(".." in file.parts for file in install.files):
        return "its files are not known"
    return None


def carry_over(old: Path, new: Path) -> Iterator[tuple[PipInstall, str | None]]:
    """Copies each install that is safe to copy. Yields all, with the reason for each that was left."""
    for install in pip_installs(old):
        if not (obstacle := _obstacle(install, old, new)):
            for file in install.files:
                (new / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(old / file, new / file)
                if file.parts[0] == "bin" and (script := (old / file).read_bytes()).startswith(b"#!"):
                    (new / file).write_bytes(script.replace(bytes(old), bytes(new)))
        yield install, obstacle
