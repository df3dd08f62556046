"""Stands in for `pcdet.ops.pointnet2.pointnet2_stack.pointnet2_utils`."""

from collections.abc import Sequence

import torch
from torch import Tensor

import pcdet_ops
from pcdet_ops._library import unchecked
from pcdet_ops.wrappers import _vector_pool
from pcdet_ops.wrappers._stock_sampling import stock_sample, stock_stack_sample
from pcdet_ops.wrappers.pointnet2_batch import join_channels

farthest_point_sample = furthest_point_sample = stock_sample
grouping_operation = unchecked(pcdet_ops.stack_group)
three_interpolate = unchecked(pcdet_ops.stack_three_interpolate)
three_nn_for_vector_pool_by_two_step = _vector_pool.three_nn_by_two_steps
vector_pool_with_voxel_query_op = _vector_pool.vector_pool

_ball_query = unchecked(pcdet_ops.stack_ball_query)
_three_nn = unchecked(pcdet_ops.stack_three_nn)


def frame_starts(counts: Tensor, query_counts: Tensor, queries: int) -> Tensor:
    """For each query, the first row of its frame's points, as [M, 1]. The last frame takes spare queries."""
    positions = torch.arange(queries, device=counts.device)
    frames = torch.searchsorted(query_counts[:-1].cumsum(0), positions, right=True)
    starts = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    return starts[frames].unsqueeze(1).int()


def stack_farthest_point_sample(
    xyz: Tensor, xyz_batch_cnt: Tensor, npoint: int | Sequence[int] | Tensor
) -> Tensor:
    samples = torch.as_tensor(npoint, dtype=torch.int32).expand(len(xyz_batch_cnt))
    return stock_stack_sample(xyz, xyz_batch_cnt, samples.to(xyz.device), int(samples.sum()))


def ball_query(
    radius: float,
    nsample: int,
    xyz: Tensor,
    xyz_batch_cnt: Tensor,
    new_xyz: Tensor,
    new_xyz_batch_cnt: Tensor,
) -> tuple[Tensor, Tensor]:
    indices = _ball_query(xyz, xyz_batch_cnt, new_xyz, new_xyz_batch_cnt, radius, nsample)
    return indices.clamp(min=0), indices[:, 0] < 0


def three_nn(
    unknown: Tensor, unknown_batch_cnt: Tensor, known: Tensor, known_batch_cnt: Tensor
) -> tuple[Tensor, Tensor]:
    distances, indices = _three_nn(known, known_batch_cnt, unknown, unknown_batch_cnt)
    starts = frame_starts(known_batch_cnt, unknown_batch_cnt, unknown.shape[0])
    return distances, indices.where(indices >= 0, starts)


class QueryAndGroup(torch.nn.Module):
    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(
        self,
        xyz: Tensor,
        xyz_batch_cnt: Tensor,
        new_xyz: Tensor,
        new_xyz_batch_cnt: Tensor,
        features: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        indices = _ball_query(xyz, xyz_batch_cnt, new_xyz, new_xyz_batch_cnt, self.radius, self.nsample)
        lookup = xyz_batch_cnt, indices, new_xyz_batch_cnt
        offsets = (grouping_operation(xyz, *lookup) - new_xyz.unsqueeze(2)).masked_fill(
            indices.unsqueeze(1) < 0, 0
        )
        grouped = None if features is None else grouping_operation(features, *lookup)
        return join_channels(offsets, grouped, self.use_xyz), indices.clamp(min=0)
