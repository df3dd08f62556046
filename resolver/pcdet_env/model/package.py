"""One conda package, described without the server that it comes from."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from pcdet_env.base.documents import plain, typed

UPSTREAM = "conda-forge"
LOCAL = "local"

# These fields become paths, so none may leave its folder.
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+!-]*"
Word = Annotated[str, Meta(pattern=rf"\A{_WORD}\Z")]


class Package(msgspec.Struct, frozen=True, omit_defaults=True):
    name: Word
    version: Word
    build: Word
    build_number: int
    channel: Annotated[str, Meta(pattern=rf"\A({UPSTREAM}|{LOCAL})\Z")]
    subdir: Literal["linux-64", "noarch"]
    file: Annotated[str, Meta(pattern=rf"\A{_WORD}\.(conda|tar\.bz2)\Z")]
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    size: int
    noarch: Literal["python", "generic", ""] = ""
    python_site_packages_path: Annotated[str, Meta(pattern=rf"\A({_WORD}(/{_WORD})*)?\Z")] = ""
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Package":
        """Takes a repodata record, whose other keys do not matter here."""
        known = {key: value for key, value in values.items() if value is not None}
        for key in ("depends", "constrains"):
            # The resolver judges the driver. With `__cuda` left in, nothing could be built without one.
            known[key] = [spec for spec in known.get(key, ()) if spec_name(spec) != "__cuda"]
        return typed(known, cls)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in plain(self).items() if value != ()}

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"


def spec_name(spec: str) -> str:
    return re.split(r"[\s<>=!~\[]", spec.strip(), maxsplit=1)[0].lower()


def closure(specs: Iterable[str], depends: Mapping[str, Iterable[str]]) -> set[str]:
    """The names that `specs` bring in, given each known name's dependencies."""
    found: set[str] = set()
    pending = list(specs)
    while pending:
        name = spec_name(pending.pop())
        if name in depends and name not in found:
            found.add(name)
            pending.extend(depends[name])
    return found
