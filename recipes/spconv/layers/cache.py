"""What a layer has learnt about its output's indices, kept on the sparse tensor for the next layer."""

from typing import Any

import torch

from .geometry import Geometry, Ints
from .neighbours import Neighbours, within
from .sites import Sites, check_sites, empty_indices

SparseConvTensor = Any  # upstream's classes have no usable types


class SiteCache:
    def __init__(self, indices: torch.Tensor, sites: Sites) -> None:
        self.indices, self.sites = indices, sites
        self._version: int | None = indices._version
        self._submanifold: dict[Geometry, Neighbours] = {}

    def describes(self, indices: torch.Tensor, cells: Ints) -> bool:
        """Users replace a tensor's indices and shape, and change the indices in place."""
        return indices is self.indices and indices._version == self._version and cells == self.sites.cells

    def submanifold(self, geometry: Geometry) -> Neighbours:
        if geometry not in self._submanifold:
            self._submanifold[geometry] = within(self.sites, geometry)
        return self._submanifold[geometry]

    def __getstate__(self) -> dict[str, object]:
        # A copy of the indices counts its changes afresh, so the copy of this cache must never match them.
        return vars(self) | {"_version": None, "_submanifold": {}}


def cells_of(tensor: SparseConvTensor) -> Ints:
    """The batch size and the spatial shape, after a check that the tensor's parts fit together."""
    features, indices = tensor.features, tensor.indices
    if features.ndim != 2 or features.shape[0] != indices.shape[0]:
        raise ValueError(
            f"The features need one row for each of the {indices.shape[0]} indices, but their shape is "
            f"{list(features.shape)}."
        )
    cells = (int(tensor.batch_size), *map(int, tensor.spatial_shape))
    if indices.ndim != 2 or indices.shape[1] != len(cells):
        raise ValueError(
            f"With spatial shape {list(cells[1:])} the indices need {len(cells)} columns, the first for the "
            f"batch, but their shape is {list(indices.shape)}."
        )
    return cells


def cache_of(tensor: SparseConvTensor, indice_key: str | None) -> SiteCache:
    """Finds or makes the cache of a tensor's present indices, on the device of its features."""
    cells, features, indices = cells_of(tensor), tensor.features, tensor.indices
    if indices.device != features.device:
        indices = indices.to(features.device)
    # A tensor that the user has put together again may still have the indice_dict.
    for cache in (tensor._cache, getattr(tensor.indice_dict.get(indice_key), "output", None)):
        if isinstance(cache, SiteCache) and cache.describes(indices, cells):
            return cache
    return new_cache(indices, cells)


def new_cache(indices: torch.Tensor, cells: Ints) -> SiteCache:
    sites = check_sites(indices, cells)
    if indices.is_inference():
        indices = empty_indices(sites.rows, len(cells), indices).copy_(indices)
    return SiteCache(indices, sites)
