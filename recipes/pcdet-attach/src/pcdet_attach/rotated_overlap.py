"""Exact overlap of rotated rectangles in numpy, in the conventions of KITTI's evaluation.

A box is (x, y, width, height, angle), the angle clockwise.
"""

import importlib
from typing import Any

np: Any = importlib.import_module("numpy")

_CORNERS = np.array([[-0.5, -0.5, 0.5, 0.5], [-0.5, 0.5, 0.5, -0.5]])  # clockwise
_PAIRS_AT_ONCE = 1 << 17


def _mean_clamped(start: Any, end: Any, limit: Any) -> Any:
    """The mean of clip(y, -limit, limit) as y goes from `start` to `end` at an even pace."""

    def antiderivative(y: Any) -> Any:
        inside = np.clip(y, -limit, limit)
        return inside * (y - inside / 2)

    is_level = abs(end - start) < 1e-6
    mean = (antiderivative(end) - antiderivative(start)) / np.where(is_level, 1, end - start)
    return np.where(is_level, np.clip((start + end) / 2, -limit, limit), mean)


def _shared_area(first: Any, second: Any) -> Any:
    """Integrates y dx around `second`, squeezed into `first`. No case is special, not even equal boxes."""
    x1, y1, width, height, angle = first.T[:, :, None]
    x2, y2, width2, height2, angle2 = second.T[:, :, None]
    cos, sin = np.cos(angle2 - angle), np.sin(angle2 - angle)
    along, across = _CORNERS[0] * width2, _CORNERS[1] * height2
    x = np.cos(angle) * (x2 - x1) - np.sin(angle) * (y2 - y1) + cos * along + sin * across
    y = np.sin(angle) * (x2 - x1) + np.cos(angle) * (y2 - y1) - sin * along + cos * across
    run, rise = np.roll(x, -1, axis=1) - x, np.roll(y, -1, axis=1) - y
    left, right = (np.clip(end, -abs(width) / 2, abs(width) / 2) for end in (x, x + run))
    start, end = (y + rise * np.clip((at - x) / np.where(run == 0, 1, run), 0, 1) for at in (left, right))
    area = abs(((right - left) * _mean_clamped(start, end, abs(height) / 2)).sum(axis=1))
    return np.where(area > 1e-9, area, 0)  # the edges of disjoint boxes cancel only up to rounding


def rotate_iou_gpu_eval(boxes: Any, query_boxes: Any, criterion: int = -1, device_id: int = 0) -> Any:
    """Every pair's shared area, over their union (-1), the query's area (0), the box's (1), 1 (else)."""
    boxes, queries = (np.asarray(b, np.float32).astype(float).reshape(-1, 5) for b in (boxes, query_boxes))
    result = np.zeros((len(boxes), len(queries)), np.float32)
    reach, query_reach = (np.hypot(b[:, 2], b[:, 3]) / 2 for b in (boxes, queries))
    step = max(1, _PAIRS_AT_ONCE // max(1, len(queries)))
    for top in range(0, len(boxes), step):
        block = slice(top, top + step)
        gap = (boxes[block, :1] - queries[:, 0]) ** 2 + (boxes[block, 1:2] - queries[:, 1]) ** 2
        rows, columns = np.nonzero(gap < (reach[block, None] + query_reach) ** 2)
        box, query = boxes[block][rows], queries[columns]
        shared = _shared_area(box, query)
        area, query_area = box[:, 2] * box[:, 3], query[:, 2] * query[:, 3]
        whole = {-1: area + query_area - shared, 0: query_area, 1: area}.get(criterion, 1)
        result[block][rows, columns] = shared / np.where(shared > 0, whole, 1)
    return result
