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
    "cpu": Fix("cpu:redirect", "", "runs on the CPU where torch has no CUDA, or if PCDET_DEVICE=cpu"),
    "argoverse": Fix("argoverse:defer", "av2-missing", "needs av2 only to prepare and evaluate Argoverse 2"),
    "torchvision": Fix("absent:spare_torchvision", "", "needs torchvision only for the camera models"),
    "numpy-aliases": Fix("old_names:numpy_aliases", "numpy-alias-removed", "restores np.int and the like"),
    "old-python": Fix("old_names:python_and_yaml", "", "restores collections.Iterable and yaml.load(file)"),
    "spconv1": Fix("spconv1:emulate", "spconv-api-mismatch", "runs spconv 1.x calls and checkpoints"),
    "local-rank": Fix("local_rank:accept", "local-rank-argument", "accepts --local-rank and LOCAL_RANK"),
    "loss-targets": Fix(
        "losses:clamp_targets", "bce-target-range", "accepts the heads' cross-entropy targets"
    ),
    "amp": Fix("losses:leave_autocast", "amp-unsafe-loss", "keeps the losses and RoIs finite under autocast"),
    "depth-loss": Fix("depth_loss:restore", "kornia-too-new", "gives CaDDN the focal loss of kornia 0.6"),
    "dsvt-mask": Fix("configs:cast_dsvt_mask", "", "makes DSVT's integer attention mask boolean"),
    "pillarnet": Fix("configs:decode_pillarnet_anchors", "", "lets PillarNet predict with an anchor head"),
    "bevfusion": Fix("configs:stack_camera_settings", "", "lets numpy 1.24 and later collate camera batches"),
    "mppnet": Fix("configs:move_mppnet_lengths", "", "lets MPPNet train on a GPU from torch 1.13 on"),
    "test-configs": Fix("configs:train_test_only_configs", "", "trains with DOUBLE_FLIP and with MPPNetE2E"),
    "base-config": Fix("configs:find_base", "", "finds a _BASE_CONFIG_ from the config's own folder"),
    "road-planes": Fix("configs:allow_no_planes", "", "trains on KITTI without its planes/ folder"),
    "checkpoints": Fix("checkpoints:allow", "torch-load-weights-only", "lets torch.load read numpy scalars"),
    "kitti-eval": Fix(
        "kitti_eval:supply", "numba-cuda-toolkit", "evaluates KITTI and ONCE without numba's CUDA"
    ),
    "headless-demo": Fix("headless:supply", "no-display", "draws to a PNG where no window can open"),
}


def fix_names(typed: Iterable[str]) -> list[str]:
    """Reads names separated by commas or spaces. Raises ValueError for one that is unknown."""
    names = " ".join(typed).lower().replace("_", "-").replace(",", " ").split()
    if unknown := [name for name in names if name not in FIXES]:
        raise ValueError(f"There is no fix named {unknown[0]!r}. Choose from {', '.join(FIXES)}.")
    return names
