"""What a rule reports about a text, and how its edits are applied."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from pcdet_env.migrate.project import Project


@dataclass(frozen=True)
class Finding:
    kind: str
    """The id of the failure that this piece of text causes."""
    start: int
    end: int
    replacement: str | None
    """None where only a person can port it."""
    advice: str = ""


@dataclass(frozen=True)
class File:
    """What a rule is given."""

    path: Path
    text: str
    project: Project


def edit(kind: str, span: tuple[int, int], replacement: str) -> Finding:
    return Finding(kind, *span, replacement)


def by_hand(kind: str, at: int, advice: str) -> Finding:
    return Finding(kind, at, at, None, advice)


def line_end(text: str) -> str:
    found = re.search(r"\r\n|\r|\n", text)
    return found[0] if found else "\n"


def line_starts(text: str) -> list[int]:
    """Unlike str.splitlines, counts lines as compilers do: a form feed ends none."""
    return [0, *(match.end() for match in re.finditer(r"\r\n|\r|\n", text))]


_REST_OF_LINE = re.compile(r"[ \t]*(?:\r\n|\r|\n|\Z)")


def removal(kind: str, text: str, start: int, end: int) -> Finding:
    """Takes the whole line if nothing else is on it."""
    first = start
    while first and text[first - 1] in " \t":
        first -= 1
    if rest := _REST_OF_LINE.match(text, end):
        is_alone = first == 0 or text[first - 1] in "\r\n"
        return Finding(kind, first, rest.end() if is_alone else end, "")
    return Finding(kind, start, end, "")


def blanked(text: str, pattern: re.Pattern[str], group: str | int = 0) -> str:
    """Puts spaces over the matches in which `group` took part, so that positions stay the same."""
    return pattern.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]) if match[group] else match[0], text)


def apply(text: str, findings: Iterable[Finding]) -> tuple[str, list[Finding]]:
    """The edited text and the edits made. One that overlaps an earlier one waits for the next pass."""
    pieces, applied, done = [], [], 0
    # An insertion goes before a change at the same place: it is an import or an include that an edit needs.
    for finding in sorted(dict.fromkeys(findings), key=lambda finding: (finding.start, finding.end)):
        if finding.replacement is not None and finding.start >= done:
            pieces += [text[done : finding.start], finding.replacement]
            applied.append(finding)
            done = finding.end
    return "".join([*pieces, text[done:]]), applied


def moved_back(findings: list[Finding], applied: list[Finding]) -> list[Finding]:
    """The findings at the places that they had before these edits."""
    growths = [0, *accumulate(len(each.replacement or "") - (each.end - each.start) for each in applied)]
    new_ends = [each.end + growth for each, growth in zip(applied, growths[1:], strict=True)]
    return [
        replace(each, start=each.start - growths[bisect_right(new_ends, each.start)]) for each in findings
    ]
