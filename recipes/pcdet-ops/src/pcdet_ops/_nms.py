"""What NMS does around its kernel, whichever way that measures overlap."""

from collections.abc import Callable

import torch
from torch import Tensor

from pcdet_ops._library import launch
from pcdet_ops._tensors import shape_of

_KEPT = 1  # Verdict in csrc/ops/nms.h


def rank_and_suppress(
    kernel: Callable[..., object], boxes: Tensor, scores: Tensor, threshold: float, rotated: bool
) -> tuple[Tensor, Tensor]:
    """The boxes' positions, best first, and whether each of those is kept."""
    if shape_of(scores, "scores", "N")[0] != shape_of(boxes, "boxes", "N, 7")[0]:
        raise ValueError(f"there are {len(boxes)} boxes but {len(scores)} scores")
    order = torch.sort(scores, dim=0, descending=True, stable=True).indices
    verdicts = boxes.new_empty(order.shape, dtype=torch.uint8)
    launch(kernel, boxes.index_select(0, order), rotated, verdicts, threshold)
    return order, verdicts == _KEPT
