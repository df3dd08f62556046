"""Every fix that an attached checkout gets."""

from collections.abc import Iterable
from typing import NamedTuple

OFF_VARIABLE = "PCDET_ATTACH_OFF"


class Fix(NamedTuple):
    unit: str
    """The `module:function` that applies it to a Scope."""
    kind: str
    """The id of the failure that it prevents."""
    effect: str


FIXES = {
    "ops": Fix("ops:supply", "ops-not-built", "pcdet-ops serves the compiled modules that are stock"),
    "version": Fix("version:supply", "ops-not-built", "supplies the generated pcdet.version"),
    "argoverse": Fix("argoverse:defer", "av2-missing", "imports Argoverse 2 only when it is used"),
    "numpy-aliases": Fix("old_names:numpy_aliases", "numpy-alias-removed", "restores np.int and the like"),
    "old-python": Fix("old_names:python_and_yaml", "", "restores collections.Iterable and yaml.load(file)"),
    "spconv1": Fix("spconv1:emulate", "spconv-api-mismatch", "runs spconv 1.x calls and checkpoints"),
    "local-rank": Fix("local_rank:accept", "local-rank-argument", "accepts --local-rank and LOCAL_RANK"),
    "loss-targets": Fix("losses:clamp_targets", "bce-target-range", "clamps cross-entropy targets to [0, 1]"),
    "amp": Fix("losses:leave_autocast", "amp-unsafe-loss", "computes cross-entropy in float32"),
    "checkpoints": Fix("checkpoints:allow", "torch-load-weights-only", "lets torch.load read numpy scalars"),
    "kitti-eval": Fix("kitti_eval:supply", "numba-cuda-toolkit", "evaluates KITTI without numba's CUDA"),
    "headless-demo": Fix("headless:supply", "no-display", "draws to a PNG where no window can open"),
}


def fix_names(typed: Iterable[str]) -> list[str]:
    """Reads names separated by commas or spaces. Raises ValueError for one that is unknown."""
    names = " ".join(typed).lower().replace("_", "-").replace(",", " ").split()
    if unknown := [name for name in names if name not in FIXES]:
        raise ValueError(f"There is no fix named {unknown[0]!r}. Choose from {', '.join(FIXES)}.")
    return names
