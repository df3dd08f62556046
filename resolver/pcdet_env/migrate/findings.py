"""What a rule reports about a text, and how its edits are applied."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str
    """The id of the failure that this piece of text causes."""
    start: int
    end: int
    replacement: str | None
    """None where only a person can port it."""
    advice: str = ""


Rules = Callable[[str], Iterable[Finding]]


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


def apply(text: str, findings: Iterable[Finding]) -> tuple[str, list[str]]:
    """The edited text and the kind of each edit. One that overlaps an earlier one waits for the next pass."""
    pieces, kinds, done = [], [], 0
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if finding.replacement is not None and finding.start >= done:
            pieces += [text[done : finding.start], finding.replacement]
            kinds.append(finding.kind)
            done = finding.end
    return "".join([*pieces, text[done:]]), kinds


def port(text: str, rules: Rules) -> tuple[str, list[str]]:
    """Applies the rules until they find nothing more, which makes porting idempotent."""
    kinds: list[str] = []
    while True:
        ported, applied = apply(text, rules(text))
        if ported == text:
            return text, kinds
        text, kinds = ported, kinds + applied
