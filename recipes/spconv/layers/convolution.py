"""A sparse convolution of features: its precision, its algorithm and its gradients."""

from typing import Any, NamedTuple

import torch
from spconv import constants
from spconv.cppconstants import CPU_ONLY_BUILD
from torch.autograd.function import once_differentiable

from . import gather_gemm
from .geometry import MAX_INT32
from .neighbours import MASK_BITS, Neighbours
from .torch_versions import autocast_dtype, eager

if not CPU_ONLY_BUILD:
    from . import implicit_gemm, tuner

_FLOATS = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


class Plan(NamedTuple):
    result: torch.dtype
    inner: torch.dtype
    implicit: bool
    fast_math: bool


def result_dtype(features: torch.Tensor, weight: torch.Tensor) -> torch.dtype:
    if features.device != weight.device:
        raise ValueError(f"The features are on {features.device}, but the weight is on {weight.device}.")
    dtype = autocast_dtype(features) if weight.dtype != torch.float64 else None
    if features.dtype not in _FLOATS or not (dtype or features.dtype == weight.dtype):
        raise TypeError(
            f"The features are {features.dtype} and the weight is {weight.dtype}. Give them the same "
            "floating-point type, or use torch.autocast."
        )
    return dtype or features.dtype


def convolve(
    features: torch.Tensor, weight: torch.Tensor, neighbours: Neighbours, fp32_accum: bool | None
) -> torch.Tensor:
    """`weight` is [out channels, *kernel size, in channels]."""
    plan = _plan(features, weight, neighbours, fp32_accum)
    if torch.is_grad_enabled() and (features.requires_grad or weight.requires_grad):
        outputs: torch.Tensor = _Convolution.apply(features, weight, neighbours, plan)  # type: ignore[no-untyped-call]
        return outputs
    return _forward(features, weight, neighbours, plan, for_backward=False)[0]


def _plan(
    features: torch.Tensor, weight: torch.Tensor, neighbours: Neighbours, fp32_accum: bool | None
) -> Plan:
    result = result_dtype(features, weight)
    if result == torch.float64:
        return Plan(result, result, implicit=False, fast_math=False)
    portable = Plan(result, torch.float32, implicit=False, fast_math=False)
    near, far = neighbours.forward.near, neighbours.forward.far
    # cumm's kernels need one output for each input and offset, which repeated sites break.
    if not (features.is_cuda and near.rows and far.rows) or near.has_repeats or far.has_repeats:
        return portable

    outs, ins = weight.shape[0], weight.shape[-1]
    if result == torch.float32:
        inner, fast_math = result, bool(constants.SPCONV_ALLOW_TF32)
    elif tuner.has_kernels(tuner.arch_of(features.get_device()), result, outs, ins):
        inner, fast_math = result, result == torch.float16 and fp32_accum is False
    else:
        inner, fast_math = torch.float32, True  # TF32 holds every 16-bit float exactly
    # They also count bytes of features, and entries of a table, in 32 bits.
    per_row = max(max(outs, ins) * (4 if inner == torch.float32 else 2), MASK_BITS)
    fits = max(near.rows, far.rows) * per_row < MAX_INT32
    return Plan(result, inner, implicit=True, fast_math=fast_math) if fits else portable


def _cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


def _by_offset(weight: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return _cast(weight, dtype).flatten(1, -2)


def _forward(
    features: torch.Tensor, weight: torch.Tensor, neighbours: Neighbours, plan: Plan, for_backward: bool
) -> tuple[torch.Tensor, list["implicit_gemm.TileMasks"]]:
    features, weight = _cast(features, plan.inner), _by_offset(weight, plan.inner)
    if plan.implicit:
        outputs, tiles = implicit_gemm.forward(
            features, weight, neighbours.forward, plan.fast_math, for_backward
        )
    else:
        outputs, tiles = gather_gemm.forward(features, weight, neighbours), []
    return _cast(outputs, plan.result), tiles


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: torch.Tensor, weight: torch.Tensor, neighbours: Neighbours, plan: Plan
    ) -> torch.Tensor:
        outputs, ctx.tiles = _forward(
            features, weight, neighbours, plan, for_backward=ctx.needs_input_grad[1]
        )
        ctx.neighbours, ctx.plan = neighbours, plan
        ctx.save_for_backward(features, weight)
        for table in neighbours:
            table.hold()
        return outputs

    @staticmethod
    @eager
    @once_differentiable
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        """Autograd casts each gradient to the type of its input."""
        (features, weight), (table, reverse), plan = ctx.saved_tensors, ctx.neighbours, ctx.plan
        features, gradient = _cast(features, plan.inner), _cast(gradient, plan.inner)
        matrices = _by_offset(weight, plan.inner)
        for_features = for_weight = None
        if not plan.implicit:
            for_features, for_weight = gather_gemm.backward(features, matrices, gradient, ctx.neighbours)
        else:
            if ctx.needs_input_grad[0]:
                for_features = implicit_gemm.input_gradient(gradient, matrices, reverse, plan.fast_math)
            if ctx.needs_input_grad[1]:
                for_weight = implicit_gemm.weight_gradient(
                    features, gradient, table, plan.fast_math, ctx.tiles
                )
        table.release()
        reverse.release()
        return for_features, None if for_weight is None else for_weight.view(weight.shape), None, None
