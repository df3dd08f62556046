"""Operations on whole sparse tensors."""

from collections.abc import Sequence

import torch

from .cache import SparseConvTensor, cells_of
from .sites import outside_grid
from .torch_versions import eager


@eager
def checked_indices(tensor: SparseConvTensor) -> torch.Tensor:
    """The indices on the device of the features, as int64. Raises if any is outside the grid."""
    cells = cells_of(tensor)
    indices: torch.Tensor = tensor.indices.to(tensor.features.device).long()
    if tensor._cache is None or not tensor._cache.describes(tensor.indices, cells):
        outside = ((indices < 0) | (indices >= indices.new_tensor(cells))).any(1).nonzero()
        if len(outside):
            raise outside_grid(indices, int(outside[-1]), cells)
    return indices


def to_dense(tensor: SparseConvTensor, channels_first: bool) -> torch.Tensor:
    features: torch.Tensor = tensor.features
    frames, *cells = checked_indices(tensor).unbind(1)
    if channels_first:
        dense = features.new_zeros((tensor.batch_size, features.shape[1], *tensor.spatial_shape))
        every_channel: tuple[torch.Tensor | slice, ...] = (frames, slice(None), *cells)
        dense[every_channel] = features
    else:
        dense = features.new_zeros((tensor.batch_size, *tensor.spatial_shape, features.shape[1]))
        dense[(frames, *cells)] = features
    return dense


@eager
def require_same_sites(tensors: Sequence[SparseConvTensor]) -> None:
    _require_same_grid(tensors)
    first = tensors[0].indices
    if not all(other.indices is first or torch.equal(other.indices, first) for other in tensors[1:]):
        raise ValueError(
            "The sparse tensors have different indices, so their rows do not match. To add them, use "
            "AddTableMisaligned or spconv.pytorch.functional.sparse_add."
        )


@eager
def add_misaligned(tensors: Sequence[SparseConvTensor]) -> SparseConvTensor:
    """The sum over the union of the tensors' sites, which come out sorted."""
    _require_same_grid(tensors)
    indices, row_in_union = _distinct(torch.cat([checked_indices(tensor) for tensor in tensors]))
    features = torch.cat([tensor.features for tensor in tensors])
    total = features.new_zeros((len(indices), features.shape[1])).index_add(0, row_in_union, features)
    largest = max(tensors, key=lambda tensor: len(tensor.indices))
    result = with_rows(largest, total, indices.int())
    if len(indices) == len(largest.indices):  # the same sites, so its layers can still be inverted
        result.indice_dict = largest.indice_dict
    return result


@eager
def remove_duplicates(tensor: SparseConvTensor) -> SparseConvTensor:
    """Keeps the last row of each site, which is the one that layers read."""
    indices, site_of_row = _distinct(tensor.indices)
    by_site = site_of_row.sort(stable=True).indices
    last = by_site[torch.bincount(site_of_row).cumsum(0) - 1]
    return with_rows(tensor, tensor.features[last], indices)


def with_rows(tensor: SparseConvTensor, features: torch.Tensor, indices: torch.Tensor) -> SparseConvTensor:
    result = tensor.replace_feature(features)
    result.indices, result.indice_dict, result._cache = indices, {}, None
    return result


def _distinct(indices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The distinct rows in sorted order, and the place of each given row among them."""
    # Ranking column by column cannot overflow, and is far faster than torch.unique(dim=0) on the CPU.
    place = indices.new_zeros(len(indices), dtype=torch.int64)
    for column in indices.unbind(1):
        ranks, place = (place * 2**32 + column).unique(return_inverse=True)
    distinct = indices.new_empty((len(ranks), indices.shape[1]))
    distinct[place] = indices
    return distinct, place


def _require_same_grid(tensors: Sequence[SparseConvTensor]) -> None:
    grids = {(int(tensor.batch_size), *map(int, tensor.spatial_shape)) for tensor in tensors}
    if len(grids) != 1:
        raise ValueError(
            f"The sparse tensors need one batch size and spatial shape, but have {sorted(grids)}."
        )
