"""A workspace's data folder, outside the clone, which the clone reaches through the link `.pcdet-env`.

NAME/current, NAME/previous   links to prefixes
NAME/env.sh                   enters the current one
builds/                       the prefixes
site/                         on every prefix's sys.path
logs/, scratch/
"""

import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder, point_link, short_digest

LINK = ".pcdet-env"
SETUP = Path("etc/pcdet-env")
"""Our own files inside a prefix."""


def _has_own_folder(root: Path) -> bool:
    """True for a clone that was moved; False for a new one, and for a copy, whose link is its original's."""
    link = root / LINK
    try:
        owner = (link / "clone").resolve()
        return owner == root or not link.samefile(owner / LINK)
    except (FileNotFoundError, NotADirectoryError):
        return link.is_dir()
    except PermissionError:
        if link.lstat().st_uid == os.geteuid():  # a copy of another user's clone
            return False
        raise UserError(
            f"This clone's environments are another user's, and you cannot read {link.readlink()}. "
            "Make a clone of your own: with the same PCDET_ENV_CACHE it compiles nothing."
        ) from None


@dataclass(frozen=True)
class Workspace:
    root: Path
    folder: Path

    @classmethod
    def open(cls, root: Path) -> "Workspace":
        root, link = root.resolve(), root / LINK
        if not _has_own_folder(root):
            # The inode tells this clone from one that stood at the same path and was moved.
            folder = home_folder() / "workspaces" / short_digest(os.fsencode(root), root.stat().st_ino)
            (folder / "site").mkdir(parents=True, exist_ok=True)
            point_link(link, folder)
        folder = link.readlink()
        if (folder / "clone").resolve() != root:
            point_link(folder / "clone", root)
        return cls(root, folder)

    @property
    def site(self) -> Path:
        return self.folder / "site"

    @property
    def build_area(self) -> Path:
        """Where new prefixes go. It follows PCDET_ENV_HOME, while the links and attachments stay put."""
        return home_folder() / "workspaces" / self.folder.name

    def is_misplaced(self, prefix: Path) -> bool:
        """Whether the user has since asked for another disk."""
        return bool(os.environ.get("PCDET_ENV_HOME")) and not prefix.resolve().is_relative_to(
            self.build_area.resolve()
        )

    @property
    def lock_file(self) -> Path:
        return self.folder / "busy"

    @property
    def store_lock_file(self) -> Path:
        """Held while the unpacked packages of that disk are being used."""
        return self.build_area / "building"

    def steady_links(self) -> FileLock:
        """Held for moments only, so that a rollback never waits for a build."""
        return FileLock(self.folder / "switching")

    def _target(self, name: str, link: str) -> Path | None:
        path = self.folder / name / link
        return path.readlink() if (path / SETUP).is_dir() else None

    def current(self, name: str) -> Path | None:
        return self._target(name, "current")

    def previous(self, name: str) -> Path | None:
        previous = self._target(name, "previous")
        return previous if previous != self.current(name) else None

    def built(self) -> dict[str, Path]:
        names = sorted(link.parent.name for link in self.folder.glob("*/current"))
        return {name: prefix for name in names if (prefix := self.current(name))}

    def switch(self, name: str, prefix: Path) -> None:
        links, outgoing = self.folder / name, self.current(name)
        links.mkdir(exist_ok=True)
        point_link(links / "env.sh", "current" / SETUP / "env.sh")
        point_link(links / "current", prefix)
        if outgoing:
            point_link(links / "previous", outgoing)
