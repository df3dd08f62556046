"""Brings arguments into the form that the kernels take, and allocates their outputs."""

import torch
from torch import Tensor


def shape_of(tensor: Tensor, name: str, axes: str) -> torch.Size:
    """The kernels check lengths; this makes sure that there are as many as `axes` ("B, N, 3") names."""
    if tensor.dim() != axes.count(",") + 1:
        raise ValueError(f"`{name}` must have shape [{axes}], not {list(tensor.shape)}")
    return tensor.shape


def as_float(tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        raise TypeError(f"coordinates must be floating-point, not {tensor.dtype}")
    return tensor.float().contiguous()


def as_float_or_double(tensor: Tensor) -> Tensor:
    return tensor.contiguous() if tensor.dtype == torch.float64 else as_float(tensor)


def as_int(tensor: Tensor) -> Tensor:
    if tensor.is_floating_point() or tensor.dtype == torch.bool:
        raise TypeError(f"indices and counts must be integers, not {tensor.dtype}")
    if tensor.dtype == torch.int64:  # a huge index must stay out of range, not wrap round into it
        tensor = tensor.clamp(-(2**31), 2**31 - 1)
    return tensor.int().contiguous()


def floats(like: Tensor, *shape: int, fill: float | None = None) -> Tensor:
    return _new(like, shape, torch.float32, fill)


def ints(like: Tensor, *shape: int, fill: int | None = None) -> Tensor:
    return _new(like, shape, torch.int32, fill)


def _new(like: Tensor, shape: tuple[int, ...], dtype: torch.dtype, fill: float | None) -> Tensor:
    return like.new_empty(shape, dtype=dtype) if fill is None else like.new_full(shape, fill, dtype=dtype)
