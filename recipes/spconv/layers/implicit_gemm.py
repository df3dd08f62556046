"""A convolution and its gradients on the GPU, through cumm's kernels.

The prebuilt kernels take 32 offsets, so a larger window is a sum over groups of offsets.
"""

from typing import Any, NamedTuple

import torch
from cumm import tensorview as tv
from cumm.core_cc.tensorview_bind import from_blob
from spconv.algo import CONV_CPP

from . import native, tuner
from .neighbours import MaskGroup, Table
from .tuner import FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT, Kernel, Problem

_TV_DTYPES = tuner.TV_DTYPES | {torch.int32: tv.int32, torch.uint8: tv.uint8}
_NOTHING = tv.Tensor()
_ALL_OFFSETS = 0xFFFFFFFF
_ALIGNMENT = 16  # bytes that a thread loads at once


class TileMasks(NamedTuple):
    """The offsets that each tile of the forward kernel used. The weight's gradient skips the others."""

    masks: torch.Tensor
    width: int


class Operands(NamedTuple):
    """Each operation reads two of these, and writes the third."""

    inputs: torch.Tensor
    weight: torch.Tensor  # [out channels, offsets, in channels]
    outputs: torch.Tensor


_WRITTEN = {FORWARD: "outputs", INPUT_GRADIENT: "inputs", WEIGHT_GRADIENT: "weight"}


def forward(
    features: torch.Tensor, weight: torch.Tensor, table: Table, fast_math: bool, for_backward: bool
) -> tuple[torch.Tensor, list[TileMasks]]:
    features = _aligned(features)
    outputs = features.new_empty((table.near.rows, weight.shape[0]))
    tiles = []
    for group in table.groups:
        operands = Operands(features, _part(weight, group), outputs)
        kernel = _kernel(FORWARD, operands, group, fast_math)
        used = None
        if for_backward:
            used = group.masks.new_empty(-(-table.near.rows // kernel.tile_rows))
            tiles.append(TileMasks(used, kernel.tile_rows))
        _run(kernel, FORWARD, operands, group, add=group.offsets.start > 0, tile_masks=used)
    return outputs, tiles


def input_gradient(
    gradient: torch.Tensor, weight: torch.Tensor, table: Table, fast_math: bool
) -> torch.Tensor:
    gradient = _aligned(gradient)
    # The kernel leaves out tiles with no neighbour. A submanifold site always has itself.
    writes_all = table.near is table.far and len(table.groups) == 1
    result = (gradient.new_empty if writes_all else gradient.new_zeros)((table.near.rows, weight.shape[2]))
    for group in table.groups:
        operands = Operands(result, _part(weight, group), gradient)
        kernel = _kernel(INPUT_GRADIENT, operands, group, fast_math)
        _run(kernel, INPUT_GRADIENT, operands, group, add=group.offsets.start > 0)
    return result


def weight_gradient(
    features: torch.Tensor, gradient: torch.Tensor, table: Table, fast_math: bool, tiles: list[TileMasks]
) -> torch.Tensor:
    features, gradient, parts = _aligned(features), _aligned(gradient), []
    for group, used in zip(table.groups, tiles, strict=True):
        part = features.new_zeros((gradient.shape[1], group.rows.shape[0], features.shape[1]))
        operands, by_tile = Operands(features, part, gradient), group._replace(masks=used.masks)
        kernel = _kernel(WEIGHT_GRADIENT, operands, by_tile, fast_math, used.width)
        _run(kernel, WEIGHT_GRADIENT, operands, by_tile, mask_width=used.width)
        parts.append(part)
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.contiguous()
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor


def _part(weight: torch.Tensor, group: MaskGroup) -> torch.Tensor:
    return _aligned(weight if weight.shape[1] == group.rows.shape[0] else weight[:, group.offsets])


def _kernel(
    operation: int, operands: Operands, group: MaskGroup, fast_math: bool, mask_width: int = -1
) -> Kernel:
    weight = operands.weight
    outs, offsets, ins = weight.shape
    rows = tuner.size_class(group.rows.shape[1])
    problem = Problem(operation, weight.dtype, fast_math, outs, offsets, ins, rows, mask_width)
    if kernel := tuner.chosen(weight.get_device(), problem):
        return kernel
    written = _WRITTEN[operation]
    trial = operands._replace(**{written: torch.empty_like(getattr(operands, written))})
    return tuner.choose(
        weight.get_device(),
        problem,
        lambda kernel: _run(kernel, operation, trial, group, mask_width=mask_width),
    )


def _view(tensor: torch.Tensor, dtype: int | None = None) -> Any:
    return from_blob(
        tensor.data_ptr(), tensor.shape, _TV_DTYPES[tensor.dtype] if dtype is None else dtype, 0, 0
    )


def _run(
    kernel: Kernel,
    operation: int,
    operands: Operands,
    group: MaskGroup,
    add: bool = False,
    tile_masks: torch.Tensor | None = None,
    mask_width: int = -1,
) -> None:
    workspace = native.allocate(kernel.workspace_bytes, group.rows) if kernel.workspace_bytes else None
    CONV_CPP.run_with_tuned_result(
        kernel.choice,
        operation,
        _view(operands.inputs),
        _view(operands.weight),
        _view(operands.outputs),
        _view(group.masks, tv.uint32),
        _view(group.order),
        _NOTHING if tile_masks is None else _view(tile_masks, tv.uint32),
        _view(group.rows),
        group.bits_reversed,
        _ALL_OFFSETS,
        mask_width,
        1.0,  # times the product,
        float(add),  # plus this times what was there
        native.stream_of(group.rows),
        _NOTHING if workspace is None else _view(workspace),
    )
