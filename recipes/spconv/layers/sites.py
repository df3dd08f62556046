"""The active sites of a sparse tensor, checked and hashed."""

import ctypes
import math
import warnings
from typing import NamedTuple

import torch

from . import native
from .geometry import MAX_INT32, Geometry, Ints, native_grid, native_window, output_cells, outputs_per_input


class Sites(NamedTuple):
    memory: torch.Tensor  # holds its own copy of the indices
    rows: int
    cells: Ints  # the batch size, then the spatial shape
    has_repeats: bool


def check_sites(indices: torch.Tensor, cells: Ints) -> Sites:
    """Hash indices that come from the user. This waits for the GPU."""
    if indices.dtype != torch.int32:
        raise TypeError(f"The indices must be torch.int32, not {indices.dtype}. Use indices.int().")
    findings = native.Findings()
    memory = _hash(indices.contiguous(), cells, findings)
    if findings.outside >= 0:
        raise outside_grid(indices, findings.outside, cells)
    if findings.repeated >= 0:
        warnings.warn(
            "The indices of a sparse tensor name a site more than once. Its neighbours see only the last of "
            "those rows, and convolutions are slower. Merge the rows, or use RemoveDuplicate.",
            stacklevel=1,  # one place, so that Python shows it once
        )
    return Sites(memory, indices.shape[0], cells, findings.repeated >= 0)


def outside_grid(indices: torch.Tensor, row: int, cells: Ints) -> ValueError:
    return ValueError(
        f"Row {row} of the indices, {indices[row].tolist()}, is outside a batch of {cells[0]} with spatial "
        f"shape {list(cells[1:])}. Remove such rows, or enlarge the shape."
    )


def reach_sites(sites: Sites, geometry: Geometry) -> tuple[torch.Tensor, Sites]:
    """The output sites whose window holds an input site, and their indices. This waits for the GPU."""
    cells, like = output_cells(geometry, sites.cells), sites.memory
    window = native_window(geometry, cells, not geometry.transposed)
    bound = min(sites.rows * outputs_per_input(geometry), math.prod(cells))
    if bound > MAX_INT32:
        raise ValueError(f"{sites.rows} sites could give more than 2^31 output sites. Use a smaller batch.")
    stream, found = native.stream_of(like), ctypes.c_int()
    reached = native.allocate(native.reached_bytes(bound), like)
    native.reach_sites(stream, window, like.data_ptr(), sites.rows, reached.data_ptr(), bound, found)

    rows = found.value
    indices = empty_indices(rows, len(cells), like)
    scratch = native.sort_scratch(rows, like)
    native.write_sites(
        stream,
        native_grid(cells),
        reached.data_ptr(),
        bound,
        rows,
        scratch.data_ptr(),
        scratch.numel(),
        indices.data_ptr(),
    )
    return indices, Sites(_hash(indices, cells, None), rows, cells, False)


def empty_indices(rows: int, columns: int, like: torch.Tensor) -> torch.Tensor:
    """Never an inference tensor, because those do not count changes made in place."""
    if torch.is_inference_mode_enabled():
        with torch.inference_mode(False):
            return empty_indices(rows, columns, like)
    return torch.empty((rows, columns), dtype=torch.int32, device=like.device)


def _hash(indices: torch.Tensor, cells: Ints, findings: native.Findings | None) -> torch.Tensor:
    grid, rows = native_grid(cells), indices.shape[0]
    memory = native.allocate(native.sites_bytes(rows, len(cells)), indices)
    native.hash_sites(native.stream_of(indices), grid, indices.data_ptr(), rows, memory.data_ptr(), findings)
    return memory
