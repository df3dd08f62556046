"""Reading features by index. Results have the features' dtype; the index -1 reads 0."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._checks import check_frames, check_indices
from pcdet_ops._library import launch, operator, unchecked
from pcdet_ops._tensors import as_int, floats, shape_of


def _check_batched(features: Tensor, indices: Tensor, *_: Tensor) -> None:
    check_indices(indices, features.shape[2])


def _check_rows(features: Tensor, indices: Tensor, _: Tensor) -> None:
    check_indices(indices, features.shape[0])


def _check_stacked(features: Tensor, counts: Tensor, indices: Tensor, index_counts: Tensor) -> None:
    check_frames(features, counts, indices, index_counts)
    launch(_native.check_frame_indices, *map(as_int, (indices, index_counts, counts)), features.shape[0])


@operator()
def group_backward(grad: Tensor, indices: Tensor, n: int) -> Tensor:
    b, c, m, k = grad.shape
    out = floats(grad, b, c, n, fill=0)
    launch(_native.group_grad, b, c, n, m, k, grad.contiguous(), as_int(indices), out)
    return out.to(grad.dtype)


def _group_gradient(_: Tensor, features: Tensor, indices: Tensor) -> Any:
    n = features.shape[2]
    return [indices], lambda grad, indices: {0: group_backward(grad, indices, n)}


@operator(_group_gradient, _check_batched)
def group(features: Tensor, indices: Tensor) -> Tensor:
    """features [B, C, N] at indices [B, M, K], as [B, C, M, K]."""
    b, c, n = shape_of(features, "features", "B, C, N")
    _, m, k = shape_of(indices, "indices", "B, M, K")
    out = floats(features, b, c, m, k)
    launch(_native.group, b, c, n, m, k, features.contiguous(), as_int(indices), out)
    return out.to(features.dtype)


def _gather_gradient(_: Tensor, features: Tensor, indices: Tensor) -> Any:
    n = features.shape[2]
    return [indices], lambda grad, indices: {0: group_backward(grad[..., None], indices[..., None], n)}


@operator(_gather_gradient, _check_batched)
def gather(features: Tensor, indices: Tensor) -> Tensor:
    """features [B, C, N] at indices [B, M], as [B, C, M]."""
    b, c, n = shape_of(features, "features", "B, C, N")
    m = shape_of(indices, "indices", "B, M")[1]
    out = floats(features, b, c, m)
    launch(_native.gather, b, c, n, m, features.contiguous(), as_int(indices), out)
    return out.to(features.dtype)


@operator()
def stack_group_backward(
    grad: Tensor, counts: Tensor, indices: Tensor, index_counts: Tensor, n: int
) -> Tensor:
    m, c, k = grad.shape
    out = floats(grad, n, c, fill=0)
    tensors = grad.contiguous(), as_int(indices), as_int(index_counts), as_int(counts)
    launch(_native.stack_group_grad, counts.shape[0], m, c, n, k, *tensors, out)
    return out.to(grad.dtype)


def _stack_group_gradient(_: Tensor, features: Tensor, *lookup: Tensor) -> Any:
    n = features.shape[0]
    return lookup, lambda grad, counts, indices, rows: {
        0: stack_group_backward(grad, counts, indices, rows, n)
    }


@operator(_stack_group_gradient, _check_stacked)
def stack_group(features: Tensor, counts: Tensor, indices: Tensor, index_counts: Tensor) -> Tensor:
    """Stacked features [N, C] at stacked indices [M, K], counted from each frame's start, as [M, C, K]."""
    b, c = shape_of(counts, "counts", "B")[0], shape_of(features, "features", "N, C")[1]
    m, k = shape_of(indices, "indices", "M, K")
    out = floats(features, m, c, k)
    tensors = features.contiguous(), as_int(counts), as_int(indices), as_int(index_counts)
    launch(_native.stack_group, b, m, c, k, *tensors, out)
    return out.to(features.dtype)


def _interpolation_gradient(
    forward: Callable[..., Tensor], backward: Callable[..., Tensor], n: int, *arguments: Tensor
) -> Any:
    features, indices, weights = arguments

    def differentiate(grad: Tensor, indices: Tensor, weights: Tensor, features: Tensor | None = None) -> Any:
        grads = {0: backward(grad, indices, weights, n)}
        if features is not None:
            taps = [
                unchecked(forward)(features, indices, unit.expand_as(weights))
                for unit in torch.eye(3, device=grad.device)
            ]
            grads[2] = torch.stack([(tap.float() * grad).sum(1) for tap in taps], -1)
        return grads

    return [indices, weights, *([features] if weights.requires_grad else [])], differentiate


@operator()
def three_interpolate_backward(grad: Tensor, indices: Tensor, weights: Tensor, n: int) -> Tensor:
    b, c, m = grad.shape
    out = floats(grad, b, c, n, fill=0)
    launch(
        _native.interpolate_grad, b, c, m, n, grad.contiguous(), as_int(indices), weights.contiguous(), out
    )
    return out.to(grad.dtype)


def _interpolate_gradient(_: Tensor, features: Tensor, *taps: Tensor) -> Any:
    return _interpolation_gradient(
        three_interpolate, three_interpolate_backward, features.shape[2], features, *taps
    )


@operator(_interpolate_gradient, _check_batched)
def three_interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """The sums of features [B, C, N] at indices [B, M, 3] times weights [B, M, 3], as [B, C, M]."""
    b, c, n = shape_of(features, "features", "B, C, N")
    m = shape_of(indices, "indices", "B, M, 3")[1]
    out = floats(features, b, c, m)
    launch(_native.interpolate, b, c, n, m, features.contiguous(), as_int(indices), weights.contiguous(), out)
    return out.to(features.dtype)


@operator()
def stack_three_interpolate_backward(grad: Tensor, indices: Tensor, weights: Tensor, n: int) -> Tensor:
    out = floats(grad, n, grad.shape[1], fill=0)
    launch(_native.stack_interpolate_grad, grad.contiguous(), as_int(indices), weights.contiguous(), out)
    return out.to(grad.dtype)


def _stack_interpolate_gradient(_: Tensor, features: Tensor, *taps: Tensor) -> Any:
    operators = stack_three_interpolate, stack_three_interpolate_backward
    return _interpolation_gradient(*operators, features.shape[0], features, *taps)


@operator(_stack_interpolate_gradient, _check_rows)
def stack_three_interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    """The sums of features [N, C] at rows indices [M, 3] times weights [M, 3], as [M, C]."""
    out = floats(features, shape_of(indices, "indices", "M, 3")[0], shape_of(features, "features", "N, C")[1])
    launch(_native.stack_interpolate, features.contiguous(), as_int(indices), weights.contiguous(), out)
    return out.to(features.dtype)
