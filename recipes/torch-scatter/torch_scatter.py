"""The interface of rusty1s/pytorch_scatter, written with torch's own operators.

The original links libtorch, so it must be compiled again for each torch and each GPU. This module is not.
Python prefers a package to a module, so `pip install --no-build-isolation torch-scatter` takes its place.

`index` names, for each element of `src`, the slot of the result that it goes to. The functions keep to the
part of Python that TorchScript compiles.
"""

# ruff: noqa: UP045  # the TorchScript of torch 1.13 does not know `X | None`

import sys
from typing import Optional

import torch
from torch import Tensor

__version__ = "2.1.2"  # of the interface


def _aligned(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """`index` with as many axes as `src`. A vector lies along `dim`; any other index along the first axes."""
    leading = dim % src.dim() if index.dim() == 1 else 0
    trailing = src.dim() - index.dim() - leading
    return index.reshape([1] * leading + list(index.shape) + [1] * trailing)


def broadcast(src: Tensor, other: Tensor, dim: int) -> Tensor:
    return _aligned(src, other, dim).expand_as(other)


def _resized(tensor: Tensor, dim: int, length: int) -> list[int]:
    shape = list(tensor.shape)
    shape[dim] = length
    return shape


def _result_shape(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> list[int]:
    if dim_size is None:
        return _resized(src, dim, int(index.max()) + 1 if index.numel() > 0 else 0)
    return _resized(src, dim, dim_size)


def _into(out: Optional[Tensor], result: Tensor) -> Tensor:
    return result.contiguous() if out is None else out.copy_(result)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    if out is None:
        out = src.new_zeros(_result_shape(src, index, dim, dim_size))
    return out.scatter_add_(dim, broadcast(index, src, dim), src)


def _counts(src: Tensor, index: Tensor, dim: int, dim_size: int) -> Tensor:
    """How many elements each slot receives, in a shape that broadcasts to the result's."""
    index = _aligned(index, src, dim)
    index = index.expand(_resized(index, dim, src.size(dim)))
    # In integers: float16 cannot count past 2048.
    return scatter_sum(torch.ones_like(index), index, dim, None, dim_size)


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    sums = scatter_sum(src, index, dim, out, dim_size)
    counts = _counts(src, index, dim, sums.size(dim)).clamp(min=1)
    return sums.div_(counts) if sums.is_floating_point() else sums.div_(counts, rounding_mode="floor")


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    start = src.new_ones(_result_shape(src, index, dim, dim_size)) if out is None else out.clone()
    return _into(out, start.scatter_reduce(dim, broadcast(index, src, dim), src, "prod"))


def _take(src: Tensor, positions: Tensor, dim: int, otherwise: Tensor) -> Tensor:
    """`src` at `positions` along `dim`, and `otherwise` where they are out of range."""
    length = src.size(dim)
    if length == 0:  # adding the empty sum keeps the result in the graph
        return otherwise + src.sum(dim, keepdim=True, dtype=src.dtype)
    in_range = positions.clamp(0, length - 1)
    return torch.where(in_range == positions, src.gather(dim, in_range), otherwise)


def _extreme(
    reduce: str, src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int]
) -> tuple[Tensor, Tensor]:
    """The values and where each came from. A slot that took none holds 0 and the position `src.size(dim)`."""
    start = src.new_zeros(_result_shape(src, index, dim, dim_size)) if out is None else out.clone()
    length, index, values = src.size(dim), broadcast(index, src, dim), src.detach()
    best = start.detach().scatter_reduce(dim, index, values, reduce, include_self=out is not None)
    positions = broadcast(torch.arange(length, device=src.device), src, dim)
    # A NaN wins its slot, as in torch.max, though it equals nothing.
    winners = positions.masked_fill((values != best.gather(dim, index)) & ~values.isnan(), length)
    arg = torch.full_like(best, length, dtype=torch.long).scatter_reduce_(dim, index, winners, "amin")
    if out is not None:
        arg.masked_fill_(best == start, length)
    # Gathering sends the whole gradient to one element, where scatter_reduce would share it among ties.
    return _into(out, _take(src, arg, dim, start)), arg


def scatter_min(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return _extreme("amin", src, index, dim, out, dim_size)


def scatter_max(
    src: Tensor, index: Tensor, dim: int = -1, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return _extreme("amax", src, index, dim, out, dim_size)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    if reduce in ("sum", "add"):
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "mul":
        return scatter_mul(src, index, dim, out, dim_size)
    if reduce in ("min", "max"):
        return _extreme("a" + reduce, src, index, dim, out, dim_size)[0]
    raise ValueError(f"reduce must be sum, add, mean, mul, min or max, not '{reduce}'")


def _require_floats(src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError("`src` must be floating-point; call .float() on it")


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    unbiased: bool = True,
) -> Tensor:
    """A slot with fewer than two elements holds 0. `out` is added to the sum of the squared deviations."""
    _require_floats(src)
    means = scatter_mean(src, index, dim, None, dim_size if out is None else out.size(dim))
    deviations = src - means.gather(dim, broadcast(index, src, dim))
    squares = scatter_sum(
        deviations.square(), index, dim, torch.zeros_like(means) if out is None else out.clone()
    )
    variances = squares / (_counts(src, index, dim, means.size(dim)) - int(unbiased)).clamp(min=1)
    # The root has no finite slope at 0. As in torch.std, the gradient there is 0.
    constant = variances == 0
    return _into(out, variances.masked_fill(constant, 1).sqrt().masked_fill(constant, 0))


def _maxima(src: Tensor, index: Tensor, dim: int, dim_size: Optional[int]) -> Tensor:
    """What to subtract before `exp`, so that it does not overflow."""
    start = src.new_full(_result_shape(src, index, dim, dim_size), -float("inf"))
    return start.scatter_reduce_(dim, broadcast(index, src, dim), src.detach(), "amax")


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    eps: float = 1e-12,
) -> Tensor:
    """An empty slot holds 0. `out` counts as one more element of each slot."""
    _require_floats(src)
    maxima = _maxima(src, index, dim, dim_size if out is None else out.size(dim))
    if out is not None:
        maxima = maxima.maximum(out.detach())
    shifts = maxima.masked_fill(maxima.isinf(), 0)  # infinity minus infinity would be NaN
    terms = (src - shifts.gather(dim, broadcast(index, src, dim))).exp()
    sums = scatter_sum(
        terms, index, dim, torch.zeros_like(shifts) if out is None else (out - shifts).exp().clone()
    )
    result = (sums + eps).log() + maxima
    if out is None:
        return result.masked_fill(_counts(src, index, dim, result.size(dim)) == 0, 0)
    return out.copy_(result)


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: Optional[int] = None
) -> Tensor:
    _require_floats(src)
    index = broadcast(index, src, dim)
    shifted = src - _maxima(src, index, dim, dim_size).gather(dim, index)
    sums = scatter_sum(shifted.exp(), index, dim, None, dim_size)
    return shifted - (sums.gather(dim, index) + eps).log()


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: Optional[int] = None) -> Tensor:
    return scatter_log_softmax(src, index, dim, 0.0, dim_size).exp()


# In the COO form, `index` is sorted and its last axis is the one that is reduced.


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_sum_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "sum")


def segment_mean_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> Tensor:
    return segment_coo(src, index, out, dim_size, "mean")


def segment_min_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return scatter_min(src, index, index.dim() - 1, out, dim_size)


def segment_max_coo(
    src: Tensor, index: Tensor, out: Optional[Tensor] = None, dim_size: Optional[int] = None
) -> tuple[Tensor, Tensor]:
    return scatter_max(src, index, index.dim() - 1, out, dim_size)


def gather_coo(src: Tensor, index: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Copies each slot's value to the elements of that slot."""
    dim = index.dim() - 1
    positions = _aligned(index, src, dim).expand(_resized(src, dim, index.size(dim)))
    return _into(out, src.gather(dim, positions))


# In the CSR form, segment i is the elements from `indptr[..., i]` up to `indptr[..., i + 1]`.


def _pointers_passed(indptr: Tensor, length: int) -> Tensor:
    """For each element: 0 before the first segment, i + 1 in segment i, and one more after the last."""
    positions = torch.arange(length, device=indptr.device).expand(_resized(indptr, -1, length))
    return torch.searchsorted(indptr.contiguous(), positions.contiguous(), right=True)


def _segments(indptr: Tensor) -> int:
    return max(indptr.size(-1) - 1, 0)


def segment_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum") -> Tensor:
    dim, segments = indptr.dim() - 1, _segments(indptr)
    padded = scatter(src, _pointers_passed(indptr, src.size(dim)), dim, None, segments + 2, reduce)
    return _into(out, padded.narrow(dim, 1, segments))


def _extreme_csr(reduce: str, src: Tensor, indptr: Tensor, out: Optional[Tensor]) -> tuple[Tensor, Tensor]:
    dim, segments = indptr.dim() - 1, _segments(indptr)
    values, arg = _extreme(reduce, src, _pointers_passed(indptr, src.size(dim)), dim, None, segments + 2)
    return _into(out, values.narrow(dim, 1, segments)), arg.narrow(dim, 1, segments).contiguous()


def segment_sum_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    return segment_csr(src, indptr, out, "sum")


def segment_mean_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    return segment_csr(src, indptr, out, "mean")


def segment_min_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
    return _extreme_csr("amin", src, indptr, out)


def segment_max_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> tuple[Tensor, Tensor]:
    return _extreme_csr("amax", src, indptr, out)


def gather_csr(src: Tensor, indptr: Tensor, out: Optional[Tensor] = None) -> Tensor:
    """Copies each segment's value to its elements. Those in no segment hold 0, or what `out` held."""
    dim = indptr.dim() - 1
    if src.size(dim) != _segments(indptr):
        raise ValueError(f"`indptr` has {_segments(indptr)} segments, but `src` has {src.size(dim)} values")
    if out is None:
        start = src.new_zeros(_resized(src, dim, int(indptr.max()) if indptr.numel() > 0 else 0))
    else:
        start = out.clone()
    segment_of_each = _pointers_passed(indptr, start.size(dim)) - 1
    return _into(out, _take(src, broadcast(segment_of_each, start, dim), dim, start))


scatter_add, segment_add_coo, segment_add_csr = scatter_sum, segment_sum_coo, segment_sum_csr

# The original is a package, and programs import from its modules too. This one answers for all of them.
composite = utils = sys.modules[__name__]
for _name in (
    "composite",
    "composite.logsumexp",
    "composite.softmax",
    "composite.std",
    "scatter",
    "segment_coo",
    "segment_csr",
    "utils",
):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
