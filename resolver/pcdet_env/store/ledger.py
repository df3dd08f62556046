"""Records which paths in a folder we wrote, since users may keep their own files in the same folder."""

import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

FOLDER = ".pcdet-env-ledger"


@dataclass(frozen=True)
class Ledger:
    """One empty file for each path, so that any number of users and machines can write at once."""

    root: Path

    def _entry(self, path: Path) -> Path:
        return self.root / FOLDER / quote(str(path.relative_to(self.root)), safe="")

    def add(self, path: Path) -> None:
        with suppress(FileExistsError):
            (self.root / FOLDER).mkdir(parents=True)
            (self.root / FOLDER).chmod(stat.S_IMODE(self.root.stat().st_mode))
        with suppress(FileExistsError):
            self._entry(path).touch(exist_ok=False)

    def claim(self, path: Path) -> Path:
        """Call it before writing `path`. What is there already stays whoever's it was."""
        if not path.exists():
            self.add(path)
        return path

    def forget(self, path: Path) -> None:
        self._entry(path).unlink(missing_ok=True)

    def paths(self) -> list[Path]:
        """Some may no longer exist."""
        names = (Path(unquote(entry.name)) for entry in self.root.glob(f"{FOLDER}/*"))
        return sorted(self.root / name for name in names if not name.is_absolute() and ".." not in name.parts)
