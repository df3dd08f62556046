"""Compiles `patterns.toml`, whose head describes the patterns."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import re2  # type: ignore[import-untyped]
import tomllib

from pcdet_env.failures.logtext import IGNORED

_TOKEN = re.compile(
    rb"(?P<syntax>\(\?P<\w+>|\(\?-i:|\{[\d,]+\}|\[\^(?:\\.|[^\]])*\]|\\[nDSW]|[()|?*+^$.~])"
    rb"|\[(?:\\.|[^\]])*\]|\\.|.",
    re.DOTALL,
)
_SYNTAX = {b"(": b"(?:", b"~": rb"(?:.*\n){0,2}?.*?"}


class Weight(IntEnum):
    CERTAIN = 0
    LIKELY = 1
    WARNING = 2


@dataclass(frozen=True)
class Signature:
    kind: str
    says: bytes
    weight: Weight
    needs: bytes | None
    unless: bytes | None
    check: Callable[[bytes], bool] | None


def shapes_are_permuted(text: bytes) -> bool:
    shapes = [shape.split(b",") for shape in re.findall(rb"\d+(?:,\d+){4}", text.replace(b"\n", b""))]
    return len(shapes) > 1 and shapes[0] != shapes[1] and sorted(shapes[0]) == sorted(shapes[1])


_CHECKS = {"shapes_are_permuted": shapes_are_permuted}


def _for_squeezed_text(token: re.Match[bytes]) -> bytes:
    if token["syntax"]:
        return _SYNTAX.get(token[0], token[0])
    return b"" if token[0] in IGNORED else b"(?:" + token[0] + rb"\n??)"


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1  # any bytes may be in a log
    options.case_sensitive = False
    options.log_errors = False
    options.max_mem = 64 << 20
    return options


@cache
def regex(pattern: bytes) -> Any:
    """RE2 takes linear time on any input."""
    return re2.compile(b"(?m)" + pattern, _options())


class PatternTable:
    def __init__(self, data: dict[str, Any]) -> None:
        self._terms: dict[str, str] = data["terms"]
        lines = data["lines"]
        self.harmless, self.warning, self.errors, self.echoes = (
            [self._pattern(text) for text in lines[key]]
            for key in ("harmless", "warning", "errors", "echoes")
        )
        self.handled = self._pattern(lines["handled"])
        self.signatures = [
            self._signature(kind, row) for kind, rows in data["signatures"].items() for row in rows
        ]
        of_signatures = (
            pattern
            for signature in self.signatures
            for pattern in (signature.says, signature.needs, signature.unless)
        )
        everything = [*self.harmless, *self.warning, *self.errors, *self.echoes, *filter(None, of_signatures)]
        self._patterns = list(dict.fromkeys(everything))
        self._set = re2.Set.SearchSet(_options())
        for pattern in self._patterns:
            self._set.Add(b"(?m)" + pattern)
        self._set.Compile()

    def _pattern(self, text: str) -> bytes:
        while (expanded := re.sub(r"(?<!\?P)<([a-z\d-]+)>", lambda m: self._terms[m[1]], text)) != text:
            text = expanded
        return _TOKEN.sub(_for_squeezed_text, text.encode())

    def _signature(self, kind: str, row: dict[str, str]) -> Signature:
        needs, unless = (self._pattern(row[key]) if key in row else None for key in ("with", "unless"))
        check = _CHECKS[row["check"]] if "check" in row else None
        weight = Weight[row.get("weight", "certain").upper()]
        return Signature(kind, self._pattern(row["says"]), weight, needs, unless, check)

    def present(self, squeezed: bytes) -> set[bytes]:
        """Every pattern that occurs, found in one pass."""
        return {self._patterns[index] for index in self._set.Match(squeezed) or ()}


def blank(squeezed: bytes, starts: Iterable[bytes]) -> bytes:
    """Removes the rest of each line from where a pattern starts. The lines keep their numbers."""
    for start in starts:
        # The substitution of RE2's bindings loops in Python, which is slow when every line matches.
        squeezed = re.sub(b"(?m)" + start + rb"\n?.*", lambda m: b"\n" * m[0].count(b"\n"), squeezed)
    return squeezed


@cache
def load() -> PatternTable:
    return PatternTable(tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))
