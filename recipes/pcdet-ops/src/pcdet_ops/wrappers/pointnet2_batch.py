"""Stands in for `pcdet.ops.pointnet2.pointnet2_batch.pointnet2_utils`."""

import torch
from torch import Tensor

import pcdet_ops
from pcdet_ops._library import unchecked
from pcdet_ops.wrappers._stock_sampling import stock_sample

farthest_point_sample = furthest_point_sample = stock_sample
gather_operation = unchecked(pcdet_ops.gather)
grouping_operation = unchecked(pcdet_ops.group)
three_interpolate = unchecked(pcdet_ops.three_interpolate)


def ball_query(radius: float, nsample: int, xyz: Tensor, new_xyz: Tensor) -> Tensor:
    return pcdet_ops.ball_query(xyz, new_xyz, radius, nsample).clamp(min=0)


def three_nn(unknown: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    distances, indices = pcdet_ops.three_nn(known, unknown)
    return distances, indices.clamp(min=0)


def join_channels(offsets: Tensor, features: Tensor | None, use_xyz: bool) -> Tensor:
    if features is not None:
        return torch.cat([offsets, features], dim=1) if use_xyz else features
    if not use_xyz:
        raise ValueError("with use_xyz=False, pass features: there is nothing else to group")
    return offsets


class QueryAndGroup(torch.nn.Module):
    def __init__(self, radius: float, nsample: int, use_xyz: bool = True) -> None:
        super().__init__()
        self.radius, self.nsample, self.use_xyz = radius, nsample, use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor, features: Tensor | None = None) -> Tensor:
        indices = ball_query(self.radius, self.nsample, xyz, new_xyz)
        offsets = grouping_operation(xyz.mT, indices) - new_xyz.mT.unsqueeze(3)
        return join_channels(
            offsets, None if features is None else grouping_operation(features, indices), self.use_xyz
        )


class GroupAll(torch.nn.Module):
    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None) -> Tensor:
        return join_channels(xyz.mT, features, self.use_xyz or features is None).unsqueeze(2)
