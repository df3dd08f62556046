"""Sampling and neighbour searches. Indices are int32, and none of these has a gradient.

A *stacked* tensor holds its frames one after another, with `counts` [B] rows in each.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._checks import NO_POINT, check_counts, check_frames, check_indices
from pcdet_ops._library import launch, operator
from pcdet_ops._tensors import as_float, as_int, floats, ints, shape_of


@operator()
def farthest_point_sample(xyz: Tensor, samples: int) -> Tensor:
    """Indices [B, samples] into xyz [B, N, 3]: 0, then always the point farthest from those before."""
    out = ints(xyz, shape_of(xyz, "xyz", "B, N, 3")[0], samples)
    launch(_native.exact_farthest_point_sample, as_float(xyz), out)
    return out


def _check_sampling(xyz: Tensor, counts: Tensor, samples: Tensor, total: int) -> None:
    check_counts(counts, xyz.shape[0])
    check_counts(samples, total)


@operator(check=_check_sampling)
def stack_farthest_point_sample(xyz: Tensor, counts: Tensor, samples: Tensor, total: int) -> Tensor:
    """Indices [total] into stacked xyz [N, 3], samples[b] from frame b. `total` is the sum of `samples`.

    The samples of a frame with no points are -1.
    """
    out = ints(xyz, total, fill=NO_POINT)
    launch(_native.exact_stack_farthest_point_sample, as_float(xyz), as_int(counts), as_int(samples), out)
    return out


@operator()
def ball_query(xyz: Tensor, centres: Tensor, radius: float, samples: int) -> Tensor:
    """For centres [B, M, 3], the first points of xyz [B, N, 3] within `radius`, as [B, M, samples].

    Spare slots repeat the first; an empty ball is all -1, which `group` reads as zeros.
    """
    b, n, _ = shape_of(xyz, "xyz", "B, N, 3")
    m = shape_of(centres, "centres", "B, M, 3")[1]
    out = ints(xyz, b, m, samples, fill=NO_POINT)
    launch(_native.ball_query, b, n, m, radius, samples, as_float(centres), as_float(xyz), out)
    return out


@operator(check=check_frames)
def stack_ball_query(
    xyz: Tensor, counts: Tensor, centres: Tensor, centre_counts: Tensor, radius: float, samples: int
) -> Tensor:
    """`ball_query` of stacked xyz [N, 3] and centres [M, 3]: [M, samples], indices within each frame."""
    b, m = shape_of(counts, "counts", "B")[0], shape_of(centres, "centres", "M, 3")[0]
    out = ints(xyz, m, samples, fill=NO_POINT)
    tensors = as_float(centres), as_int(centre_counts), as_float(xyz), as_int(counts)
    launch(_native.stack_ball_query, b, m, radius, samples, *tensors, out)
    return out


def _check_voxels(xyz: Tensor, table: Tensor, centres: Tensor, coords: Tensor, *_: object) -> None:
    check_indices(coords[:, 0], table.shape[0], lowest=0)
    check_indices(table.flatten(0, 1), xyz.shape[0], lowest=torch.iinfo(torch.int32).min)


@operator(check=_check_voxels)
def voxel_query(
    xyz: Tensor,
    table: Tensor,
    centres: Tensor,
    coords: Tensor,
    reach: Sequence[int],
    radius: float,
    samples: int,
) -> Tensor:
    """`ball_query` among the voxels within `reach` (z, y, x) of coords [M, 4] (frame, z, y, x).

    table [B, Z, Y, X] holds each voxel's row of xyz [N, 3], or a negative number if it is empty.
    Returns such rows, as [M, samples].
    """
    if len(reach) != 3:
        raise ValueError(f"`reach` must be three numbers (z, y, x), not {len(reach)}")
    m, grid = shape_of(centres, "centres", "M, 3")[0], shape_of(table, "table", "B, Z, Y, X")[1:]
    out = ints(xyz, m, samples, fill=NO_POINT)
    tensors = as_float(centres), as_float(xyz), as_int(coords), as_int(table)
    launch(_native.voxel_query, m, *grid, samples, radius, *reach, *tensors, out)
    return out


@operator()
def three_nn(xyz: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """For queries [B, M, 3], the distances and indices [B, M, 3] of the three nearest of xyz [B, N, 3].

    Spare slots have an infinite distance and the frame's first index; with no point at all, the index is -1.
    """
    b, n, _ = shape_of(xyz, "xyz", "B, N, 3")
    m = shape_of(queries, "queries", "B, M, 3")[1]
    squares, indices = floats(xyz, b, m, 3), ints(xyz, b, m, 3)
    launch(_native.exact_three_nn, b, m, n, as_float(queries), as_float(xyz), squares, indices)
    return squares.sqrt_(), indices


@operator(check=check_frames)
def stack_three_nn(
    xyz: Tensor, counts: Tensor, queries: Tensor, query_counts: Tensor
) -> tuple[Tensor, Tensor]:
    """`three_nn` of stacked xyz [N, 3] and queries [M, 3]; the indices [M, 3] are rows of xyz."""
    m = shape_of(queries, "queries", "M, 3")[0]
    squares, indices = floats(xyz, m, 3), ints(xyz, m, 3)
    tensors = as_float(queries), as_int(query_counts), as_float(xyz), as_int(counts)
    launch(_native.exact_stack_three_nn, *tensors, squares, indices)
    return squares.sqrt_(), indices


@operator()
def ingroup_indices(groups: Tensor) -> Tensor:
    """Numbers the n members of each group of groups [N] from 0 to n - 1, in no fixed order, as int64.

    Members of a negative group get -1.
    """
    if groups.is_floating_point():
        raise TypeError(f"`groups` must be integers, not {groups.dtype}")
    out = groups.new_full(shape_of(groups, "groups", "N"), -1, dtype=torch.int64)
    launch(_native.ingroup_indices, groups.long().contiguous(), out)
    return out
