"""Pooling of features. Only active sites take part, in the mean as well as in the maximum."""

import math
from typing import Literal

import torch
import torch.nn.functional as F

from .neighbours import Table

Reduction = Literal["max", "mean"]


def pool(features: torch.Tensor, table: Table, reduction: Reduction) -> torch.Tensor:
    if features.is_quantized:
        pooled = pool(features.dequantize(), table, reduction)
        return torch.quantize_per_tensor(pooled, features.q_scale(), features.q_zero_point(), features.dtype)
    if table.near.rows == 0:
        return features[:0].clone()
    # A window is a bag of rows. Row 0 of the padded features stands for "no neighbour".
    bags = (table.rows + 1).T.contiguous()
    padded = F.pad(features.to(_inner_dtype(features)), (0, 0, 1, 0)).contiguous()
    pooled = F.embedding_bag(bags, padded, mode=reduction, padding_idx=0)
    if reduction == "max":  # its comparisons pass over NaN, which would hide a diverged network
        has_nan = F.embedding_bag(bags, padded.isnan().float(), mode="max", padding_idx=0)
        pooled = pooled.masked_fill(has_nan > 0, math.nan)
    return pooled.to(features.dtype)


def pool_frames(
    features: torch.Tensor, frame_of_row: torch.Tensor, frames: int, reduction: Reduction
) -> torch.Tensor:
    """One row for each frame of the batch. A frame with no site gives zeros, as its dense form would."""
    frame_of_row, order = frame_of_row.sort(stable=True)
    present, counts = frame_of_row.unique_consecutive(return_counts=True)
    ordered = features.to(_inner_dtype(features))[order]
    parts = ordered.split(counts.tolist()) if len(ordered) else ()
    rows = [part.max(0).values if reduction == "max" else part.mean(0) for part in parts]
    pooled = ordered.new_zeros((frames, features.shape[1]))
    return pooled.index_copy(0, present.long(), torch.stack(rows) if rows else ordered).to(features.dtype)


def _inner_dtype(features: torch.Tensor) -> torch.dtype:
    if not features.is_floating_point():
        raise TypeError(f"Pooling needs floating-point features, not {features.dtype}.")
    return torch.promote_types(features.dtype, torch.float32)
