"""Stands in for `pcdet.ops.bev_pool.bev_pool`."""

import torch
from torch import Tensor

import pcdet_ops
from pcdet_ops._library import unchecked

_pool_runs = unchecked(pcdet_ops.bev_pool)  # leaves out the rows that are outside the grid


def bev_pool(feats: Tensor, coords: Tensor, B: int, D: int, H: int, W: int) -> Tensor:
    """Sums feats [N, C] into the cells coords [N, 4] (h, w, d, b), as [B, C, D, H, W]."""
    frames, depth, height, width = int(B), int(D), int(H), int(W)
    coords = coords.long()
    h, w, d, b = coords.unbind(1)
    inside = ((coords >= 0) & (coords < coords.new_tensor([height, width, depth, frames]))).all(1)
    cell_numbers = ((h * width + w) * depth + d) * frames + b
    cells, order = cell_numbers.masked_fill(~inside, -1).sort(stable=True)
    lengths = torch.unique_consecutive(cells, return_counts=True)[1]
    starts = lengths.cumsum(0) - lengths
    grid = _pool_runs(feats[order], coords[order], lengths, starts, (frames, depth, height, width))
    return grid.permute(0, 4, 1, 2, 3).contiguous()
