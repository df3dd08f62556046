"""Stands in for `pcdet.ops.pointnet2.pointnet2_stack.voxel_query_utils`."""

from collections.abc import Sequence

import torch
from torch import Tensor

import pcdet_ops
from pcdet_ops._library import unchecked
from pcdet_ops.wrappers.pointnet2_stack import frame_starts, grouping_operation

_voxel_query = unchecked(pcdet_ops.voxel_query)


def voxel_query(
    max_range: Sequence[int],
    radius: float,
    nsample: int,
    xyz: Tensor,
    new_xyz: Tensor,
    new_coords: Tensor,
    point_indices: Tensor,
) -> tuple[Tensor, Tensor]:
    indices = _voxel_query(xyz, point_indices, new_xyz, new_coords, max_range, radius, nsample)
    return indices.clamp(min=0), indices[:, 0] < 0


class VoxelQueryAndGrouping(torch.nn.Module):
    def __init__(self, max_range: Sequence[int], radius: float, nsample: int) -> None:
        super().__init__()
        self.max_range, self.radius, self.nsample = max_range, radius, nsample

    def forward(
        self,
        new_coords: Tensor,
        xyz: Tensor,
        xyz_batch_cnt: Tensor,
        new_xyz: Tensor,
        new_xyz_batch_cnt: Tensor,
        features: Tensor,
        voxel2point_indices: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The neighbours' features and xyz, and which balls are empty; those hold their frame's first."""
        rows, empty = voxel_query(
            self.max_range, self.radius, self.nsample, xyz, new_xyz, new_coords, voxel2point_indices
        )
        starts = frame_starts(xyz_batch_cnt, new_xyz_batch_cnt, new_xyz.shape[0])
        lookup = xyz_batch_cnt, (rows - starts).clamp(min=0), new_xyz_batch_cnt
        return grouping_operation(features, *lookup), grouping_operation(xyz, *lookup), empty
