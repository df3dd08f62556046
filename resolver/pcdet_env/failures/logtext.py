"""Reads a log in blocks of a fixed size, and reduces it to the characters that carry its meaning."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from pcdet_env.base.redact import redact

BLOCK_SIZE = 1 << 20
_OVERLAP = 1 << 14
"""How much of a block the next one repeats, so that no message is only seen in halves."""
_REDACTED_BYTES = 8192  # far more than is shown, so that no password is cut from its @
_QUOTE_LIMIT = 400

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_PREFIX = re.compile(
    rb"""\n(?:[ \t]*+(?:
        \#\d+\ (?:\d+\.\d+\ )?                          # Docker BuildKit
      | \d+\.\d+\ (?=\D)                                # its summary of the failed step
      | \[[\w ,:./-]*\d\](?:<std\w+>)?:                 # torchrun, mpirun
      | \d+:\                                           # srun --label
      | \[?\d{4}-\d\d-\d\d[T ][\d:.,]+Z?\]?             # CI and journals
      | \[\d\d:\d\d:[\d.]+\]
      | \([\w ]*pid=\d+[^)\n]*\)                        # Ray
      | [\w.-]+[-_]\d+\ +\|                             # Docker Compose
      | =>\ =>\ \# | \[std(?:out|err)\] | [>|]\  | E\ \ \ | \xe2\x94\x82
    ))++""",
    re.VERBOSE,
)
IGNORED = b" \t\f\v'\"`\\"
_IGNORED_WIDE = [mark.encode() for mark in "\u2018\u2019“”„«»「」│\xa0\u202f\ufeff"]
_WIDE_COLON = "\uff1a".encode()


def squeeze(text: bytes) -> bytes:
    """Drops prefixes, blanks and quote marks. Every line end, a lone CR too, becomes one LF."""
    text = _PREFIX.sub(b"\n", b"\n" + text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))[1:]
    if not text.isascii():
        text = text.replace(_WIDE_COLON, b":")
        for mark in _IGNORED_WIDE:
            text = text.replace(mark, b"")
    return text.translate(None, IGNORED)


@dataclass(frozen=True)
class Quote:
    line: int
    """Counted from 1, as `grep -n` does."""
    evidence: str


@dataclass(frozen=True)
class Block:
    number: int
    text: bytes
    first_line: int

    @cached_property
    def _rows(self) -> list[bytes]:
        return self.text.splitlines(keepends=True)

    def quote(self, squeezed: bytes, start: int, end: int) -> Quote:
        """The log's own words for a span of its squeezed text."""
        found = squeezed[start:end]
        start += len(found) - len(found.lstrip(b"\n"))
        first = squeezed.count(b"\n", 0, start)
        rows = self._rows[first : first + found.strip(b"\n").count(b"\n") + 1]
        text = b"".join(rows)
        if len(rows[0]) > _QUOTE_LIMIT:
            column = start - squeezed.rfind(b"\n", 0, start) - 1
            offset = bisect_left(range(len(rows[0])), column, key=lambda n: len(squeeze(text[:n])))
            text = text[max(0, offset - _QUOTE_LIMIT // 2) :]
        line = self.first_line + sum(row.endswith(b"\n") for row in self._rows[:first])
        shown = redact(text[:_REDACTED_BYTES].decode("utf-8-sig", "replace")).strip()[: 2 * _QUOTE_LIMIT]
        return Quote(line, re.sub(r"[\x00-\x08\x0b-\x1f]", "", shown))


def blocks(log: BinaryIO, size: int = BLOCK_SIZE) -> Iterator[Block]:
    """Overlapping blocks without colour codes. They hold whole lines, unless a line is enormous."""
    text, first_line = b"", 1
    for number, fresh in enumerate(iter(lambda: log.read(size), b"")):
        fresh += log.readline(_OVERLAP)
        # NULs fill the holes in a log that two processes wrote, and half of PowerShell's UTF-16.
        text += _ESCAPE.sub(b"", fresh.replace(b"\0", b""))
        yield Block(number, text, first_line)
        cut = max(0, len(text) - _OVERLAP)
        cut = text.rfind(b"\n", max(0, cut - _OVERLAP), cut) + 1 or cut
        first_line += text.count(b"\n", 0, cut)
        text = text[cut:]
