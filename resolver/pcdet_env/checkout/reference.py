"""Holds a trial's figures against saved ones: by default OpenPCDet's own, with the libraries of its day."""

import json
from pathlib import Path
from typing import NamedTuple

import msgspec

from pcdet_attach.trial import BEST_SCORE, GRADIENT
from pcdet_env.base import documents
from pcdet_env.base.files import write_text
from pcdet_env.checkout.trial import Outcome, Setting

FORMAT = 1
STOCK = Path(__file__).with_name("reference.json")
_TOLERANCE = 1e-3
_SECOND_STAGE_TOLERANCE = 3e-2
"""Rounding can move a point across the edge of a RoI's ball. That has changed a loss by 1.4%."""
_GRADIENT_TOLERANCE = 0.1
_GPU_TOLERANCE = 0.2
"""BEVFusion and the focal convolution write to repeated indices, in any order. An H100 differed by 12%."""
_SMALL = 1e-2
"""A figure below this is compared as if it were this large, since it is a difference of larger ones."""


class Reference(msgspec.Struct, frozen=True):
    format: int
    setting: Setting
    outcomes: dict[str, Outcome]


class Difference(NamedTuple):
    figure: str
    found: float
    expected: float
    tolerance: float

    @property
    def size(self) -> float:
        return abs(self.found - self.expected) / max(abs(self.expected), _SMALL)

    @property
    def is_too_large(self) -> bool:
        return self.size > self.tolerance


def read(path: Path) -> Reference:
    remedy = "Name a file that `test-checkout --save` wrote."
    return documents.parse_stored(documents.read_text(path), Reference, FORMAT, path, remedy)


def save(path: Path, setting: Setting, outcomes: dict[str, Outcome]) -> None:
    write_text(path, json.dumps(documents.plain(Reference(FORMAT, setting, outcomes)), indent=1) + "\n")


def _tolerance(figure: str, has_second_stage: bool) -> float:
    if figure == GRADIENT:
        return _GRADIENT_TOLERANCE
    is_from_second_stage = has_second_stage and (figure.startswith("rcnn") or figure in ("loss", BEST_SCORE))
    return _SECOND_STAGE_TOLERANCE if is_from_second_stage else _TOLERANCE


def largest_difference(reference: Reference, setting: Setting, outcome: Outcome) -> Difference | None:
    """One that is beyond its tolerance, if there is any. None if the reference lacks this very config."""
    known = next((one.figures for one in reference.outcomes.values() if one.inputs == outcome.inputs), None)
    if not known:
        return None
    on_gpu = {setting.device, reference.setting.device} != {"CPU"}

    def difference(figure: str) -> Difference:
        tolerance = _GPU_TOLERANCE if on_gpu else _tolerance(figure, "rcnn_loss" in known)
        return Difference(figure, outcome.figures.get(figure, 0), known[figure], tolerance)

    # A loss says more about the cause than the gradient does.
    return max(map(difference, known), key=lambda one: (one.is_too_large, one.figure != GRADIENT, one.size))
