"""A source file as text that turns back into exactly the same bytes."""

import codecs
from dataclasses import dataclass
from pathlib import Path

MAX_BYTES = 8_000_000
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Decoded:
    text: str
    mark: bytes
    encoding: str

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding)


def decoded(data: bytes) -> Decoded:
    mark = next((mark for mark in (codecs.BOM_UTF8, *_UTF16) if data.startswith(mark)), b"")
    # Rules only touch ASCII, and Latin-1 carries the bytes of every other encoding through unchanged.
    encoding = _UTF16.get(mark, "latin-1")
    return Decoded(data[len(mark) :].decode(encoding), mark, encoding)


def read_source(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise OSError(f"it has over {MAX_BYTES // 10**6} MB")
    return path.read_bytes()
