"""Runs steps on one free card of each arch, and leaves the others to whoever is using them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pcdet_env.check.probing import Outcome, Prober
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import Gpu

_GIB = 1 << 30
# A CUDA context with cuDNN and cuBLAS loaded takes about this much.
_NEEDED_BYTES = _GIB


@dataclass(frozen=True)
class Card:
    gpu: Gpu
    selector: str
    """The value of CUDA_VISIBLE_DEVICES that shows this card alone."""
    total_bytes: int = 0
    """0 where the driver does not say."""
    free_bytes: int = 0

    @property
    def used_share(self) -> float:
        return 1 - self.free_bytes / self.total_bytes if self.total_bytes else 0

    @property
    def why_busy(self) -> str | None:
        """A job that holds half a card may need the rest at any moment."""
        if self.total_bytes and (self.free_bytes < _NEEDED_BYTES or self.used_share > 0.5):
            used = self.total_bytes - self.free_bytes
            return f"{used / _GIB:.1f} of its {self.total_bytes / _GIB:.1f} GiB are in use"
        return None


@dataclass(frozen=True)
class CardRun:
    gpu: Gpu
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    unavailable: str | None = None
    """Why no card of this arch could be used. That is no fault of the environment."""

    def __str__(self) -> str:
        return (
            f"{self.gpu} was not checked, because {self.unavailable}" if self.unavailable else str(self.gpu)
        )


def cards_in(listing: Outcome, variables: Mapping[str, str]) -> list[Card]:
    """Reads the outcome of the step `cards`."""
    rows = listing.facts.get("cards", ())
    # CUDA numbers the cards in the order of this list, whose entries are numbers or UUIDs.
    visible = variables.get("CUDA_VISIBLE_DEVICES")
    selectors = visible.split(",") if visible else map(str, range(len(rows)))
    return [
        Card(Gpu(row["name"], Arch(*row["capability"])), selector.strip(), *(row["memory"] or ()))
        for row, selector in zip(rows, selectors, strict=False)
    ]


def _attempt(prober: Prober, card: Card, steps: Sequence[str], arguments: Mapping[str, object]) -> CardRun:
    if card.why_busy:
        return CardRun(card.gpu, unavailable=card.why_busy)
    # A process that sees one card cannot take memory on another.
    outcomes = prober.seeing(card.selector).run(steps, "cuda", **arguments)
    first_failure = next((outcome for outcome in outcomes.values() if not outcome.passed), None)
    if first_failure and first_failure.unavailable:
        return CardRun(card.gpu, unavailable=first_failure.unavailable)
    return CardRun(card.gpu, outcomes)


def run_on_free_cards(
    prober: Prober, cards: Iterable[Card], steps: Sequence[str], **arguments: object
) -> Iterator[CardRun]:
    """One run for each arch, on the emptiest card that takes it."""
    emptiest_first = sorted(cards, key=lambda card: card.used_share)
    for arch in sorted({card.gpu.arch for card in emptiest_first}):
        refusals = []
        for card in (card for card in emptiest_first if card.gpu.arch == arch):
            run = _attempt(prober, card, steps, arguments)
            if not run.unavailable:
                yield run
                break
            refusals.append(run)
        else:
            yield refusals[0]
