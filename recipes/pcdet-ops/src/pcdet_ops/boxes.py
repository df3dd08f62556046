"""Operators on boxes: rows of (x, y, z, dx, dy, dz, heading). None has a gradient.

Overlaps are exact at any scale. A negative extent counts as its absolute value, and a box with a NaN or an
infinity overlaps nothing.
"""

import torch
from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._library import composite, launch, operator
from pcdet_ops._nms import rank_and_suppress
from pcdet_ops._tensors import as_float, as_float_or_double, floats, ints, shape_of

_SHARED_AREA, _IOU_BEV, _IOU_3D = range(3)  # Quantity in csrc/core/boxes.h


def _matrix(a: Tensor, b: Tensor, quantity: int) -> Tensor:
    out = floats(a, shape_of(a, "a", "N, 7")[0], shape_of(b, "b", "M, 7")[0])
    launch(_native.exact_overlap_matrix, as_float_or_double(a), as_float_or_double(b), out, quantity)
    return out


def _pairs(a: Tensor, b: Tensor, quantity: int) -> Tensor:
    out = floats(a, shape_of(a, "a", "N, 7")[0])
    launch(_native.exact_overlap_pairs, as_float_or_double(a), as_float_or_double(b), out, quantity)
    return out


@operator()
def boxes_overlap_bev(a: Tensor, b: Tensor) -> Tensor:
    """The area [N, M] that the footprints of a [N, 7] and b [M, 7] share."""
    return _matrix(a, b, _SHARED_AREA)


@operator()
def boxes_iou_bev(a: Tensor, b: Tensor) -> Tensor:
    """The IoU [N, M] of the footprints of a [N, 7] and b [M, 7]."""
    return _matrix(a, b, _IOU_BEV)


@operator()
def boxes_iou3d(a: Tensor, b: Tensor) -> Tensor:
    """The IoU [N, M] of the volumes of a [N, 7] and b [M, 7]."""
    return _matrix(a, b, _IOU_3D)


@operator()
def paired_boxes_overlap_bev(a: Tensor, b: Tensor) -> Tensor:
    """The area [N] that the footprints of a[i] and b[i] share."""
    return _pairs(a, b, _SHARED_AREA)


@operator()
def paired_boxes_iou3d(a: Tensor, b: Tensor) -> Tensor:
    """The IoU [N] of the volumes of a[i] and b[i]."""
    return _pairs(a, b, _IOU_3D)


@operator()
def nms_ranked(boxes: Tensor, scores: Tensor, threshold: float, rotated: bool) -> tuple[Tensor, Tensor]:
    return rank_and_suppress(
        _native.exact_nms_verdicts, as_float_or_double(boxes), scores, threshold, rotated
    )


@composite
def nms(boxes: Tensor, scores: Tensor, threshold: float, rotated: bool = True) -> Tensor:
    """The int64 indices, best first, of the boxes whose IoU with no better kept box is above `threshold`.

    Of equal scores the lower index is the better. With `rotated=False` headings are taken as 0.
    """
    order, kept = nms_ranked(boxes, scores, threshold, rotated)
    return order[kept]


@operator()
def nms_mask(boxes: Tensor, scores: Tensor, threshold: float, rotated: bool = True) -> Tensor:
    """Whether `nms` keeps each box, as bool [N]. The shape is fixed, so nothing waits for the GPU."""
    order, kept = nms_ranked(boxes, scores, threshold, rotated)
    return torch.empty_like(kept).scatter_(0, order, kept)


@operator()
def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """For points [B, N, 3], the first of boxes [B, T, 7] that holds each, or -1. Both may omit B."""
    if points.dim() == boxes.dim() == 2:
        out = ints(points, points.shape[0], fill=-1)
        launch(_native.points_in_boxes, as_float(boxes)[None], as_float(points)[None], out[None])
    else:
        out = ints(points, *shape_of(points, "points", "B, N, 3")[:2], fill=-1)
        launch(_native.points_in_boxes, as_float(boxes), as_float(points), out)
    return out
