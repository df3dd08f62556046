"""Finds the root cause in a build or run log."""

import io
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.failures import patterns
from pcdet_env.failures.kinds import kind
from pcdet_env.failures.logtext import BLOCK_SIZE, Block, Quote, blocks, squeeze
from pcdet_env.failures.patterns import Signature, Weight, blank, regex

_CHECKED_PER_BLOCK = 200
_ARCHIVE_MAGIC = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9")


@dataclass(frozen=True)
class Cause:
    id: str
    line: int
    evidence: str
    cause: str
    fix: str


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...]
    """Most likely first; empty when nothing is known."""
    first_error: Quote | None
    """The first error that does more than pass on another, whether or not its kind is known."""

    def as_text(self) -> str:
        parts = [
            f"{'Also' if rank else 'Cause'}: {cause.id}\n{_quoted(cause)}\n"
            f"  {cause.cause}\n  Fix: {cause.fix}"
            for rank, cause in enumerate(self.causes)
        ]
        if parts:
            return "\n\n".join(parts)
        if self.first_error:
            return f"No known cause. The first error is:\n{_quoted(self.first_error)}"
        return "No known cause, and no error message."


def _quoted(quote: Quote | Cause) -> str:
    return "\n".join(f"  line {n}: {text}" for n, text in enumerate(quote.evidence.split("\n"), quote.line))


class _Match(NamedTuple):
    weight: Weight
    place: tuple[int, int]
    """The block, and the row in it. Line numbers would not order what a CR divides."""
    quote: Quote


class _Search:
    """What the blocks so far have shown: the best match of each signature, so its size is bounded."""

    def __init__(self) -> None:
        self._table = patterns.load()
        self._seen: set[bytes] = set()
        self._found: dict[Signature, _Match] = {}
        self._errors: dict[int, Quote] = {}

    def feed(self, block: Block) -> None:
        table = self._table
        text = squeeze(block.text)
        present = table.present(text)
        self._seen |= present
        open_signatures = [
            signature
            for signature in table.signatures
            if signature.says in present and not self._settled(signature)
        ]
        ranks = range(min(self._errors, default=len(table.errors)))
        open_errors = [rank for rank in ranks if table.errors[rank] in present]
        if not open_signatures and not open_errors:
            return
        text = blank(text, (start for start in table.harmless if start in present))
        unwarned = blank(text, (start for start in table.warning if start in present))
        for signature in open_signatures:
            if signature.weight is Weight.CERTAIN:
                if not self._look(signature, Weight.CERTAIN, block, unwarned):
                    self._look(signature, Weight.WARNING, block, text)
            else:
                self._look(signature, signature.weight, block, text)
        for rank in open_errors:
            last_resort = rank == len(table.errors) - 1
            view = blank(unwarned, (echo for echo in table.echoes if echo in present and not last_resort))
            if match := regex(table.errors[rank]).search(view):
                self._errors[rank] = block.quote(view, *match.span())

    def _settled(self, signature: Signature) -> bool:
        return signature in self._found and self._found[signature].weight is signature.weight

    def _look(self, signature: Signature, weight: Weight, block: Block, text: bytes) -> bool:
        if signature in self._found and self._found[signature].weight <= weight:
            return True
        matches = islice(regex(signature.says).finditer(text), _CHECKED_PER_BLOCK)
        match = next((match for match in matches if not signature.check or signature.check(match[0])), None)
        if match is None:
            return False
        line_end = text.find(b"\n", match.end() - 1)
        if line_end >= 0 and regex(self._table.handled).match(text, line_end):
            weight = max(weight, Weight.LIKELY)
        if signature not in self._found or weight < self._found[signature].weight:
            start, end = match.span(match.re.groups)
            place = block.number, text.count(b"\n", 0, start)
            self._found[signature] = _Match(weight, place, block.quote(text, start, end))
        return True

    def explanation(self) -> Explanation:
        first_error = self._errors[min(self._errors)] if self._errors else None
        matches = [
            (signature.kind, self._found[signature])
            for signature in self._table.signatures
            if signature in self._found and signature.unless not in self._seen
            if signature.needs is None or signature.needs in self._seen
        ]
        # Warnings do not explain an error that is of no known kind.
        if first_error and all(match.weight is Weight.WARNING for _, match in matches):
            return Explanation((), first_error)
        causes: dict[str, Cause] = {}
        for name, (_, _, quote) in sorted(matches, key=lambda pair: (pair[1].weight, pair[1].place)):
            causes.setdefault(name, Cause(name, quote.line, quote.evidence, kind(name).cause, kind(name).fix))
        return Explanation(tuple(causes.values()), first_error)


def explain_stream(log: BinaryIO, block_size: int = BLOCK_SIZE) -> Explanation:
    """Reads the log once, in constant memory."""
    search = _Search()
    for block in blocks(log, block_size):
        if block.number == 0 and block.text.startswith(_ARCHIVE_MAGIC):
            raise UserError(f"This log is compressed. Unpack it first, as in `zcat LOG | {COMMAND} explain`.")
        search.feed(block)
    return search.explanation()


def explain_file(path: Path) -> Explanation:
    try:
        with path.open("rb") as log:
            return explain_stream(log)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Give the path of a log file.") from None


def explain_text(text: str) -> Explanation:
    return explain_stream(io.BytesIO(text.encode(errors="replace")))
