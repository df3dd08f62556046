"""A unified diff that `git apply` and `patch -p1` accept, in the file's own bytes."""

import os
import re
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

_WINDOW = 100


class _LocalMatcher(SequenceMatcher[bytes]):
    """Our edits are local, so this matches a window at a time. On a whole file difflib is quadratic."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        i = j = 0
        while i < len(self.old) and j < len(self.new):
            window = SequenceMatcher(None, self.old[i : i + _WINDOW], self.new[j : j + _WINDOW])
            *found, _ = window.get_matching_blocks()
            for a, b, size in found:
                last = blocks[-1] if blocks else None
                if last and (last.a + last.size, last.b + last.size) == (i + a, j + b):
                    blocks[-1] = Match(last.a, last.b, last.size + size)
                else:
                    blocks.append(Match(i + a, j + b, size))
            a, b, size = found[-1] if found else (0, 0, _WINDOW)
            i, j = i + a + size, j + b + size
        return [*blocks, Match(len(self.old), len(self.new), 0)]


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _lines(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for hunk in _LocalMatcher(old, new).get_grouped_opcodes():
        yield b"@@ -%s +%s @@\n" % (_range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4]))
        for tag, old_start, old_end, new_start, new_end in hunk:
            yield from ((b" " if tag == "equal" else b"-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from (b"+" + line for line in new[new_start:new_end])


def diff(name: str, before: bytes, after: bytes) -> bytes:
    old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (before, after))
    label = os.fsencode(f"{name}\t" if " " in name else name)
    body = (
        line if line[-1:] == b"\n" else line + b"\n\\ No newline at end of file\n"
        for line in _lines(old, new)
    )
    return b"--- a/%s\n+++ b/%s\n" % (label, label) + b"".join(body)
