"""Overlaps as OpenPCDet measures them: in float32, and a corner within 1 cm of a box counts as inside it."""

import torch
from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._library import launch, operator
from pcdet_ops._nms import rank_and_suppress
from pcdet_ops._tensors import as_float, floats, shape_of

_LEAST_UNION = 1e-6  # cubic metres


def _iou3d(area: Tensor, a: Tensor, b: Tensor) -> Tensor:
    def top(box: Tensor) -> Tensor:
        return box[..., 2] + box[..., 5] / 2

    def bottom(box: Tensor) -> Tensor:
        return box[..., 2] - box[..., 5] / 2

    def volume(box: Tensor) -> Tensor:
        return box[..., 3] * box[..., 4] * box[..., 5]

    shared = area * (torch.minimum(top(a), top(b)) - torch.maximum(bottom(a), bottom(b))).clamp(min=0)
    return shared / (volume(a) + volume(b) - shared).clamp(min=_LEAST_UNION)


def _new_matrix(a: Tensor, b: Tensor) -> Tensor:
    return floats(a, shape_of(a, "a", "N, 7")[0], shape_of(b, "b", "M, 7")[0])


@operator()
def stock_iou_bev(a: Tensor, b: Tensor) -> Tensor:
    iou = _new_matrix(a, b)
    launch(_native.boxes_iou_bev, as_float(a), as_float(b), iou)
    return iou


@operator()
def stock_iou3d(a: Tensor, b: Tensor) -> Tensor:
    a, b, area = as_float(a), as_float(b), _new_matrix(a, b)
    launch(_native.boxes_overlap_bev, a, b, area)
    return _iou3d(area, a.unsqueeze(1), b)


@operator()
def stock_paired_iou3d(a: Tensor, b: Tensor) -> Tensor:
    a, b, area = as_float(a), as_float(b), floats(a, shape_of(a, "a", "N, 7")[0])
    launch(_native.paired_overlap_bev, a, b, area.unsqueeze(1))
    return _iou3d(area, a, b)


@operator()
def stock_nms_ranked(boxes: Tensor, scores: Tensor, threshold: float, rotated: bool) -> tuple[Tensor, Tensor]:
    return rank_and_suppress(_native.stock_nms_verdicts, as_float(boxes), scores, threshold, rotated)


def stock_nms(boxes: Tensor, scores: Tensor, threshold: float, rotated: bool = True) -> Tensor:
    order, kept = stock_nms_ranked(boxes, scores, threshold, rotated)
    return order[kept]
