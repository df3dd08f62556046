"""The shape of a kernel, and the grids that it links."""

import math
from functools import lru_cache
from typing import NamedTuple

from . import native

Ints = tuple[int, ...]
MAX_INT32 = 2**31 - 1


class Geometry(NamedTuple):
    size: Ints
    stride: Ints
    padding: Ints
    dilation: Ints
    transposed: bool = False
    output_padding: Ints = ()


@lru_cache(maxsize=1024)
def centred(size: Ints, dilation: Ints) -> Geometry:
    """The geometry of a submanifold layer, whatever stride and padding it was given."""
    if any(taps % 2 == 0 for taps in size):
        raise ValueError(f"A submanifold layer needs an odd kernel size, but has {list(size)}.")
    padding = tuple(taps // 2 * step for taps, step in zip(size, dilation, strict=True))
    return Geometry(size, (1,) * len(size), padding, dilation)


@lru_cache(maxsize=1024)
def output_cells(geometry: Geometry, cells: Ints) -> Ints:
    """Both grids have the batch as their first axis."""
    _check(geometry)
    result = [cells[0]]
    for axis, length in enumerate(cells[1:]):
        extent = geometry.dilation[axis] * (geometry.size[axis] - 1) + 1
        stride, padding = geometry.stride[axis], geometry.padding[axis]
        if geometry.transposed:
            result.append((length - 1) * stride - 2 * padding + extent + geometry.output_padding[axis])
        else:
            result.append((length + 2 * padding - extent) // stride + 1)
    if min(result) < 1:
        raise ValueError(
            f"The spatial shape {list(cells[1:])} is too small for kernel size {list(geometry.size)} with "
            f"padding {list(geometry.padding)}: the output's would be {result[1:]}."
        )
    return tuple(result)


@lru_cache(maxsize=1024)
def outputs_per_input(geometry: Geometry) -> int:
    """The most output sites that one input site can make active."""
    if geometry.transposed:
        return math.prod(geometry.size)
    # Of the taps along an axis, those a whole period apart land on the stride together.
    periods = (s // math.gcd(s, d) for s, d in zip(geometry.stride, geometry.dilation, strict=True))
    return math.prod(math.ceil(taps / period) for taps, period in zip(geometry.size, periods, strict=True))


@lru_cache(maxsize=1024)
def native_grid(cells: Ints) -> native.Grid:
    if not 2 <= len(cells) <= native.AXES:
        raise ValueError(f"spconv supports 1 to {native.AXES - 1} spatial axes, not {len(cells) - 1}.")
    if min(cells) < 1 or max(cells) > MAX_INT32 or math.prod(cells) >= 2**63:
        raise ValueError(
            f"A batch of {cells[0]} with spatial shape {list(cells[1:])} is not supported: each axis needs "
            "1 to 2^31 - 1 cells, and the whole batch fewer than 2^63."
        )
    return native.Grid(len(cells), native.PerAxis(*cells))


@lru_cache(maxsize=1024)
def native_window(geometry: Geometry, far_cells: Ints, far_is_coarse: bool) -> native.Window:
    _check(geometry)

    def per_axis(values: Ints, neutral: int) -> object:
        return native.PerAxis(neutral, *values, *[neutral] * (native.AXES - 1 - len(values)))

    return native.Window(
        native_grid(far_cells),
        far_is_coarse,
        per_axis(geometry.size, 1),
        per_axis(geometry.stride, 1),
        per_axis(geometry.padding, 0),
        per_axis(geometry.dilation, 1),
    )


def _check(geometry: Geometry) -> None:
    extents = (taps * step for taps, step in zip(geometry.size, geometry.dilation, strict=True))
    largest = max(*extents, *geometry.stride, *map(abs, geometry.padding), math.prod(geometry.size))
    if min(*geometry.size, *geometry.stride, *geometry.dilation) < 1 or largest > MAX_INT32:
        raise ValueError(f"Kernel size, stride and dilation must be positive and fit in int32: {geometry}.")
