"""For each output site and kernel offset, the input row that it reads."""

import math
from functools import cached_property
from typing import NamedTuple

import torch

from . import native
from .geometry import Geometry, native_window
from .sites import Sites

MASK_BITS = 32
# For each offset, the near rows that have a neighbour, and those neighbours.
Pairs = list[tuple[torch.Tensor, torch.Tensor]]


class MaskGroup(NamedTuple):
    """Up to 32 offsets of a table, as the implicit GEMM takes them."""

    offsets: slice
    rows: torch.Tensor
    masks: torch.Tensor  # like ones together; a bit for each offset that has a neighbour
    order: torch.Tensor  # the site that each mask belongs to
    bits_reversed: bool = False


class Table:
    """The far neighbours of each near site. Each form is computed when it is first needed."""

    def __init__(self, near: Sites, far: Sites, geometry: Geometry, far_is_coarse: bool) -> None:
        self.near, self.far, self.geometry, self.far_is_coarse = near, far, geometry, far_is_coarse
        self.offsets = math.prod(geometry.size)
        self._backward_passes_due = 0

    def hold(self) -> None:
        self._backward_passes_due += 1

    def release(self) -> None:
        """Frees the forms after their last backward pass, since a graph lives as long as its loss does."""
        self._backward_passes_due = max(self._backward_passes_due - 1, 0)
        if not self._backward_passes_due:
            for form in ("rows", "pairs", "groups"):
                vars(self).pop(form, None)

    @cached_property
    def rows(self) -> torch.Tensor:
        """[offsets, near sites]: a row of the far sites, or -1."""
        rows = self._find(self.offsets)
        if self.near is self.far and self.near.has_repeats:  # each row keeps its own centre
            rows[self.offsets // 2] = torch.arange(self.near.rows, device=rows.device)
        return rows

    @cached_property
    def pairs(self) -> Pairs:
        if self.near is not self.far or self.near.has_repeats:
            return _pairs(self.rows)
        # Within one set of sites the centre is the identity, and the second half mirrors the first.
        half = _pairs(self._find(self.offsets // 2))
        every_row = torch.arange(self.near.rows, device=self.near.memory.device)
        return [*half, (every_row, every_row), *_swapped(half[::-1])]

    @cached_property
    def groups(self) -> list[MaskGroup]:
        return self._sorted_groups()

    def _find(self, offsets: int) -> torch.Tensor:
        near, far = self.near, self.far
        rows = torch.empty((offsets, near.rows), dtype=torch.int32, device=near.memory.device)
        native.find_neighbours(
            native.stream_of(rows),
            native_window(self.geometry, far.cells, self.far_is_coarse),
            far.memory.data_ptr(),
            far.rows,
            near.memory.data_ptr(),
            near.rows,
            offsets,
            rows.data_ptr(),
        )
        return rows

    def _sorted_groups(self) -> list[MaskGroup]:
        count, groups = self.near.rows, []
        scratch = native.sort_scratch(count, self.rows)
        for start in range(0, self.offsets, MASK_BITS):
            offsets = slice(start, start + MASK_BITS)
            rows = self.rows if self.offsets <= MASK_BITS else self.rows[offsets]
            masks, order = rows.new_empty(count), rows.new_empty(count)
            native.sort_masks(
                native.stream_of(rows),
                rows.data_ptr(),
                rows.shape[0],
                count,
                scratch.data_ptr(),
                scratch.numel(),
                masks.data_ptr(),
                order.data_ptr(),
            )
            groups.append(MaskGroup(offsets, rows, masks, order))
        return groups


class MirroredTable(Table):
    """The way back through a submanifold layer: the same neighbours, at the opposite offsets."""

    def __init__(self, original: Table) -> None:
        super().__init__(original.far, original.near, original.geometry, not original.far_is_coarse)
        self.original = original

    @cached_property
    def rows(self) -> torch.Tensor:
        return self.original.rows.flip(0)

    @cached_property
    def groups(self) -> list[MaskGroup]:
        if self.offsets > MASK_BITS:
            return self._sorted_groups()
        return [self.original.groups[0]._replace(rows=self.rows, bits_reversed=True)]


class Neighbours(NamedTuple):
    forward: Table  # the inputs of each output
    backward: Table  # the outputs of each input

    def inverse(self) -> "Neighbours":
        return Neighbours(self.backward, self.forward)

    def pairs(self) -> Pairs:
        """Output rows and their input rows."""
        inputs, outputs = self.forward.far, self.forward.near
        if inputs is outputs or self.forward.far_is_coarse or inputs.has_repeats:
            return self.forward.pairs
        return _swapped(self.backward.pairs)  # from the fine side, the stride rules out most lookups


def between(inputs: Sites, outputs: Sites, geometry: Geometry) -> Neighbours:
    return Neighbours(
        Table(outputs, inputs, geometry, far_is_coarse=geometry.transposed),
        Table(inputs, outputs, geometry, far_is_coarse=not geometry.transposed),
    )


def within(sites: Sites, geometry: Geometry) -> Neighbours:
    table = Table(sites, sites, geometry, far_is_coarse=False)
    return Neighbours(table, MirroredTable(table))


def _pairs(rows: torch.Tensor) -> Pairs:
    offset, near = (rows >= 0).nonzero(as_tuple=True)
    counts = torch.bincount(offset, minlength=len(rows)).tolist()
    far = rows[offset, near].long()
    return list(zip(near.contiguous().split(counts), far.split(counts), strict=True)) if counts else []


def _swapped(pairs: Pairs) -> Pairs:
    return [(far, near) for near, far in pairs]
