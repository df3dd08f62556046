"""The cache: downloaded packages and sources, and a conda channel of everything built.

Every entry is written under another name and renamed, and is checked by hash when it is used.
"""

import json
import shutil
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from pcdet_env.base.files import cache_folder, replacing, sha256_of, write_text
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.store.ledger import Ledger


def write_index(channel: Path, packages: Iterable[Package], files_in: Path | None = None) -> None:
    """Makes `channel` offer exactly these packages, whose files may lie in another channel."""
    packages = list(packages)
    for subdir in ("linux-64", "noarch"):
        info = {"subdir": subdir} | ({"base_url": f"{(files_in / subdir).as_uri()}/"} if files_in else {})
        groups: dict[str, dict[str, object]] = {"packages": {}, "packages.conda": {}}
        for package in packages:
            if package.subdir == subdir:
                record: dict[str, object] = {"depends": []} | package.to_json()
                del record["channel"], record["file"]
                groups["packages.conda" if package.file.endswith(".conda") else "packages"][package.file] = (
                    record
                )
        (channel / subdir).mkdir(parents=True, exist_ok=True)
        index = {"repodata_version": 2 if files_in else 1, "info": info, **groups}
        write_text(channel / subdir / "repodata.json", json.dumps(index))


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def open(cls) -> "Cache":
        root = cache_folder()
        root.mkdir(parents=True, exist_ok=True)
        return cls(root)

    @property
    def mode(self) -> int:
        return stat.S_IMODE(self.root.stat().st_mode)

    def folder(self, *names: str) -> Path:
        """As open as the cache itself, so that one `chmod` shares a cache whatever each user's umask."""
        path = self.root
        for name in names:
            path /= name
            try:
                path.mkdir()
                path.chmod(self.mode)
            except FileExistsError:
                pass
        return path

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.root)

    def claim(self, path: Path) -> Path:
        """Records that we are about to create `path`. `prune` deletes nothing else."""
        return self.ledger.claim(path)

    def share(self, file: Path) -> None:
        file.chmod(self.mode & 0o644)

    def channel(self, name: str) -> Path:
        return self.root / ("channel" if name == LOCAL else "downloads")

    def path(self, package: Package) -> Path:
        return self.channel(package.channel) / package.subdir / package.file

    def make_room(self, package: Package) -> Path:
        return self.claim(self.folder(self.channel(package.channel).name, package.subdir) / package.file)

    def holds(self, package: Package) -> bool:
        path = self.path(package)
        return path.is_file() and sha256_of(path) == package.sha256

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder("locks") / name, mode=self.mode & 0o666)

    def _record(self, path: Path) -> Package | None:
        try:
            return Package.from_json(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return None

    def built(self, key: str) -> Package | None:
        """The package that was built with this key, unless it is missing or corrupt."""
        package = self._record(self.root / "built" / f"{key}.json")
        return package if package and self.holds(package) else None

    def store(self, package: Package, file: Path) -> None:
        with replacing(self.make_room(package)) as partial:
            shutil.move(file, partial)
            self.share(partial)

    def register(self, key: str, package: Package) -> None:
        """Only from here on is a stored package used or indexed."""
        with replacing(self.folder("built") / f"{key}.json") as partial:
            partial.write_text(json.dumps(package.to_json()))
            self.share(partial)
        self.reindex()

    def all_built(self) -> list[Package]:
        return list(filter(None, map(self._record, sorted(self.root.glob("built/*.json")))))

    def reindex(self) -> None:
        with self.lock("index"):
            records = self.all_built()
            folders = [self.folder("channel", subdir) for subdir in ("linux-64", "noarch")]
            write_index(self.channel(LOCAL), (package for package in records if self.path(package).exists()))
            for folder in folders:
                self.share(folder / "repodata.json")
