"""Stands in for `pcdet.ops.iou3d_nms.iou3d_nms_utils`."""

from typing import Any

from torch import Tensor

from pcdet_ops.wrappers._host import like, to_tensor
from pcdet_ops.wrappers._stock_boxes import stock_iou3d, stock_iou_bev, stock_nms, stock_paired_iou3d


def boxes_bev_iou_cpu(boxes_a: Any, boxes_b: Any) -> Any:
    return like(stock_iou_bev(to_tensor(boxes_a), to_tensor(boxes_b)), boxes_b)


def boxes_iou_bev(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return stock_iou_bev(boxes_a, boxes_b)


def boxes_iou3d_gpu(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return stock_iou3d(boxes_a, boxes_b)


def boxes_aligned_iou3d_gpu(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return stock_paired_iou3d(boxes_a, boxes_b).unsqueeze(1)


def paired_boxes_iou3d_gpu(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    return stock_paired_iou3d(boxes_a, boxes_b)


def nms_gpu(
    boxes: Tensor, scores: Tensor, thresh: float, pre_maxsize: int | None = None, **kwargs: Any
) -> tuple[Tensor, None]:
    if pre_maxsize is None:
        return stock_nms(boxes, scores, thresh), None
    best = scores.sort(dim=0, descending=True, stable=True).indices[:pre_maxsize]
    return best[stock_nms(boxes[best], scores[best], thresh)], None


def nms_normal_gpu(boxes: Tensor, scores: Tensor, thresh: float, **kwargs: Any) -> tuple[Tensor, None]:
    return stock_nms(boxes, scores, thresh, rotated=False), None
