"""Pooling features into boxes and grids."""

from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._library import launch, operator
from pcdet_ops._tensors import as_float, as_int, floats, ints, shape_of


@operator()
def roiaware_pool_backward(grad: Tensor, argmax: Tensor, cell_points: Tensor, n: int, mean: bool) -> Tensor:
    out = floats(grad, n, grad.shape[4], fill=0)
    launch(_native.roiaware_pool_grad, as_int(cell_points), as_int(argmax), grad.contiguous(), out, mean)
    return out.to(grad.dtype)


def _roiaware_gradient(
    result: tuple[Tensor, ...],
    rois: Tensor,
    xyz: Tensor,
    features: Tensor,
    grid: Sequence[int],
    max_points: int = 0,
    mean: bool = False,
) -> Any:
    n = xyz.shape[0]
    return result[1:], lambda grad, argmax, lists: {2: roiaware_pool_backward(grad, argmax, lists, n, mean)}


@operator(_roiaware_gradient)
def roiaware_pool(
    rois: Tensor,
    xyz: Tensor,
    features: Tensor,
    grid: Sequence[int],
    max_points: int = 127,
    mean: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """Cuts rois [R, 7] into `grid` (X, Y, Z) cells and pools features [N, C] of each cell's first points.

    Returns the maxima or means [R, X, Y, Z, C], 0 in empty cells; the points that gave the maxima, or -1;
    and each cell's count and points [R, X, Y, Z, 1 + max_points].
    """
    if len(grid) != 3:
        raise ValueError(f"`grid` must be three numbers (X, Y, Z), not {len(grid)}")
    cells, c = (shape_of(rois, "rois", "R, 7")[0], *grid), shape_of(features, "features", "N, C")[1]
    pooled, argmax = floats(xyz, *cells, c, fill=0), ints(xyz, *cells, c, fill=-1 if mean else None)
    lists = ints(xyz, *cells, 1 + max_points, fill=0)
    launch(
        _native.roiaware_pool,
        as_float(rois),
        as_float(xyz),
        features.contiguous(),
        argmax,
        lists,
        pooled,
        mean,
    )
    return pooled.to(features.dtype), argmax, lists


@operator()
def roipoint_pool(rois: Tensor, xyz: Tensor, features: Tensor, samples: int) -> tuple[Tensor, Tensor]:
    """The first points of xyz [B, N, 3] in each of rois [B, R, 7], repeated to fill `samples` rows.

    Returns their xyz and features [B, N, C] as float32 [B, R, samples, 3 + C], and whether each RoI is empty.
    There is no gradient.
    """
    b, r, _ = shape_of(rois, "rois", "B, R, 7")
    pooled = floats(xyz, b, r, samples, 3 + shape_of(features, "features", "B, N, C")[2], fill=0)
    empty = ints(xyz, b, r, fill=0)
    launch(_native.roipoint_pool, as_float(xyz), as_float(rois), features.contiguous(), pooled, empty)
    return pooled, empty.bool()


@operator()
def bev_pool_backward(grad: Tensor, coords: Tensor, lengths: Tensor, starts: Tensor) -> Tensor:
    if grad.is_meta:
        return grad.new_empty((coords.shape[0], grad.shape[4]))
    runs = map(as_int, (coords, lengths, starts))
    return cast(Tensor, _native.bev_pool_grad(grad.contiguous(), *runs, *grad.shape[:4]))


def _bev_gradient(_: Tensor, features: Tensor, *arguments: Any) -> Any:
    return arguments[:3], lambda grad, *intervals: {0: bev_pool_backward(grad, *intervals)}


def _check_runs(_: Tensor, coords: Tensor, lengths: Tensor, starts: Tensor, grid: Sequence[int]) -> None:
    launch(_native.check_intervals, *map(as_int, (coords, lengths, starts)), *grid)


@operator(_bev_gradient, _check_runs)
def bev_pool(
    features: Tensor, coords: Tensor, lengths: Tensor, starts: Tensor, grid: Sequence[int]
) -> Tensor:
    """Sums runs of features [N, C] into a `grid` (B, D, H, W), as [B, D, H, W, C].

    Run i is `lengths[i]` rows from `starts[i]`, and goes to the cell (h, w, d, b) in its first row of
    coords [N, 4]. Runs must not overlap or share a cell.
    """
    if len(grid) != 4:
        raise ValueError(f"`grid` must be four numbers (B, D, H, W), not {len(grid)}")
    if features.is_meta:
        return features.new_empty((*grid, shape_of(features, "features", "N, C")[1]))
    return cast(
        Tensor, _native.bev_pool(features.contiguous(), *map(as_int, (coords, lengths, starts)), *grid)
    )
