"""A pack: one plain tar file with a build's record, the record's sha256, and every package that it lists."""

import hashlib
import io
import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pcdet_env.base.documents import MAX_BYTES
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing, sha256_of
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.progress import Advance
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.model.spec import is_environment_name
from pcdet_env.store.cache import Cache
from pcdet_env.workspace.record import Record

_RECORD, _CHECKSUM = "build.json", "build.json.sha256"
_COPY_BYTES = 2**20


def _member_name(package: Package) -> str:
    return f"{package.channel}/{package.subdir}/{package.file}"


def write_pack(path: Path, record: Record, cache: Cache, advance: Advance) -> None:
    text = json.dumps(record.to_json()).encode()
    needed = sum(package.size for package in record.packages)
    if (free := shutil.disk_usage(path.parent).free) < needed:
        raise UserError(
            f"The pack needs {needed / 1e9:.2f} GB, and {path.parent} has {free / 1e9:.2f} GB free."
        )
    with replacing(path) as partial, tarfile.open(partial, "w", copybufsize=_COPY_BYTES) as tar:  # type: ignore[call-overload]

        def add(name: str, size: int, file: IO[bytes]) -> None:
            member = tarfile.TarInfo(name)  # not the file's own, which would name its owner
            member.size = size
            tar.addfile(member, file)

        checksum = f"{hashlib.sha256(text).hexdigest()}  {_RECORD}\n".encode()
        add(_RECORD, len(text), io.BytesIO(text))
        add(_CHECKSUM, len(checksum), io.BytesIO(checksum))
        for done, package in enumerate(record.packages, 1):
            with cache.path(package).open("rb") as file:
                add(_member_name(package), cache.path(package).stat().st_size, file)
            advance(done, len(record.packages))


class PackReader:
    """Reads members in the order that the record gives, and never writes to a path that a member names."""

    def __init__(self, path: Path, tar: tarfile.TarFile) -> None:
        self._path, self._tar = path, tar
        text = self._next(_RECORD, MAX_BYTES).read()
        if self._next(_CHECKSUM, MAX_BYTES).read(64) != hashlib.sha256(text).hexdigest().encode():
            raise tarfile.ReadError(f"{_RECORD} does not match its checksum")
        self.record = Record.from_bytes(text, path)
        local = {package.name for package in self.record.packages if package.channel == LOCAL}
        has_keys = local == set(self.record.keys) and all(
            str(key).isalnum() for key in self.record.keys.values()
        )
        if not has_keys or not is_environment_name(str(self.record.spec.name)):
            raise tarfile.ReadError("its environment's name or a build key is not valid")

    def _next(self, name: str, most_bytes: int) -> IO[bytes]:
        member = self._tar.next()
        if not member:
            raise tarfile.ReadError(f"it ends before {name}")
        if member.name != name or not member.isfile() or member.size > most_bytes:
            raise tarfile.ReadError(f"it holds {member.name!r} where {name} belongs")
        file = self._tar.extractfile(member)
        assert file
        return file

    def copy_into(self, cache: Cache, advance: Advance) -> None:
        for done, package in enumerate(self.record.packages, 1):
            file = self._next(_member_name(package), package.size)
            if not cache.holds(package):
                with replacing(cache.make_room(package)) as partial:
                    with partial.open("wb") as copy:
                        shutil.copyfileobj(file, copy, _COPY_BYTES)
                    if sha256_of(partial) != package.sha256:
                        raise tarfile.ReadError(f"{package.file} does not match its sha256")
                    cache.share(partial)
            if package.channel == LOCAL:
                cache.register(self.record.keys[package.name], package)
            advance(done, len(self.record.packages))


@contextmanager
def open_pack(path: Path) -> Iterator[PackReader]:
    if not path.is_file():
        raise UserError(f"{path} is not a file. Give the archive that `{COMMAND} pack` wrote.")
    try:
        with tarfile.open(path, "r:") as tar:
            yield PackReader(path, tar)
    except tarfile.TarError as error:
        raise UserError(
            f"{path} is truncated, damaged or not a pack ({error}). Copy or pack it again."
        ) from None
