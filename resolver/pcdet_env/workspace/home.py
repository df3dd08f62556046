"""A workspace's data folder, outside the clone, which the clone reaches through the link `.pcdet-env`.

NAME/current, NAME/previous   links to prefixes
NAME/env.sh                   enters the current one
NAME/kept/                    the user's own files, taken out of builds that were replaced
builds/                       the prefixes
site/                         on every prefix's sys.path
logs/, scratch/
"""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder, point_link, short_digest
from pcdet_env.base.invocation import COMMAND
from pcdet_env.store.ledger import Ledger

# The tests name another link, which gives them environments apart from the user's.
LINK = os.environ.get("PCDET_ENV_LINK") or ".pcdet-env"
SETUP = Path("etc/pcdet-env")
"""Our own files inside a prefix."""
STORE_LOCK = "building"


def is_same_folder(one: Path, other: Path) -> bool:
    """Also through a bind mount, which gives one folder two real paths."""
    with suppress(OSError):
        return one.samefile(other)
    return False


def _has_own_folder(root: Path) -> bool:
    """True for a clone that was moved; False for a new one, and for a copy, whose link is its original's."""
    link = root / LINK
    try:
        owner = (link / "clone").resolve()
        return owner.samefile(root) or not link.samefile(owner / LINK)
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
    def find(cls, root: Path) -> "Workspace | None":
        """Changes nothing. None for a clone in which nothing was built or attached yet."""
        return cls(root.resolve(), (root / LINK).readlink()) if _has_own_folder(root) else None

    @classmethod
    def open(cls, root: Path) -> "Workspace":
        """For commands that write: makes the folder if need be, and notes where the clone now is."""
        root = root.resolve()
        if not (workspace := cls.find(root)):
            # The inode tells this clone from one that stood at the same path and was moved.
            name = short_digest(os.fsencode(root / LINK), root.stat().st_ino)
            workspace = cls(root, home_folder() / "workspaces" / name)
            workspace.site.mkdir(parents=True, exist_ok=True)
            point_link(root / LINK, workspace.folder)
        if not is_same_folder(workspace.folder / "clone", root):
            point_link(workspace.folder / "clone", root)
        return workspace

    @property
    def site(self) -> Path:
        return self.folder / "site"

    @property
    def build_area(self) -> Path:
        """Where new prefixes go. It follows PCDET_ENV_HOME, while the links and attachments stay put."""
        return home_folder() / "workspaces" / self.folder.name

    @property
    def unfinished(self) -> Ledger:
        """The folders that a run is writing or deleting, and that a later run may therefore clear away."""
        return Ledger(self.build_area)

    def new_folder(self, parent: str, prefix: str = "") -> Path:
        (self.build_area / parent).mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=self.build_area / parent, prefix=prefix))
        self.unfinished.add(folder)
        return folder

    def is_misplaced(self, prefix: Path) -> bool:
        """Whether the user has since asked for another disk."""
        is_asked = bool(os.environ.get("PCDET_ENV_HOME"))
        return is_asked and not is_same_folder(prefix.parent, self.build_area / "builds")

    @property
    def lock_file(self) -> Path:
        return self.folder / "busy"

    @property
    def store_lock_file(self) -> Path:
        """Held while the unpacked packages of that disk are being used."""
        return self.build_area / STORE_LOCK

    def steady_links(self) -> FileLock:
        """Held for moments only, so that a rollback never waits for a build."""
        return FileLock(self.folder / "switching")

    def _target(self, name: str, link: str) -> Path | None:
        path = self.folder / name / link
        return path.readlink() if path.is_symlink() and path.is_dir() else None

    def current(self, name: str) -> Path | None:
        return self._target(name, "current")

    def previous(self, name: str) -> Path | None:
        previous = self._target(name, "previous")
        return previous if previous != self.current(name) else None

    def built(self) -> dict[str, Path]:
        names = sorted(link.parent.name for link in self.folder.glob("*/current"))
        return {name: prefix for name in names if (prefix := self.current(name))}

    def linked(self) -> list[Path]:
        """Every current and previous build."""
        names = sorted(folder.name for folder in self.folder.iterdir())
        return [prefix for name in names for prefix in (self.current(name), self.previous(name)) if prefix]

    def require_built(self, name: str) -> Path:
        if not (prefix := self.built().get(name)):
            raise UserError(f"{name} is not built. Run `{COMMAND} build-all {name}`.")
        return prefix

    def switch(self, name: str, prefix: Path, previous: Path | None) -> None:
        """Without `previous`, the previous build stays what it was."""
        links = self.folder / name
        links.mkdir(exist_ok=True)
        point_link(links / "env.sh", "current" / SETUP / "env.sh")
        point_link(links / "current", prefix)
        if previous:
            point_link(links / "previous", previous)
