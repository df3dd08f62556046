"""Checks of indices and counts. They raise on the CPU, and queue a device-side assert on a GPU."""

from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._library import launch
from pcdet_ops._tensors import as_int

NO_POINT = -1  # as in an empty ball


def check_indices(indices: Tensor, size: int, lowest: int = NO_POINT) -> None:
    """`indices` has at most three axes."""
    missing_axes = (None,) * (3 - indices.dim())
    launch(_native.check_indices, as_int(indices)[missing_axes], lowest, size)


def check_counts(counts: Tensor, rows: int) -> None:
    launch(_native.check_counts, as_int(counts), rows)


def check_frames(points: Tensor, counts: Tensor, queries: Tensor, query_counts: Tensor, *_: object) -> None:
    check_counts(counts, points.shape[0])
    check_counts(query_counts, queries.shape[0])
