"""The value that a layer with an `indice_key` stores in a tensor's `indice_dict`."""

import numpy as np
import torch
from spconv.core import ConvAlgo
from spconv.pytorch import core

from .cache import SiteCache
from .neighbours import Neighbours, Table


class IndiceData(core.ImplicitGemmIndiceData, core.IndiceData):  # type: ignore[misc]
    """Programs read upstream's attributes, and pass them to `spconv.pytorch.ops`. They are made on demand."""

    def __init__(self, source: SiteCache, output: SiteCache, neighbours: Neighbours, algo: ConvAlgo) -> None:
        self.source, self.output, self.neighbours, self.algo = source, output, neighbours, algo

    indices = property(lambda self: self.source.indices)
    out_indices = property(lambda self: self.output.indices)
    spatial_shape = property(lambda self: list(self.source.sites.cells[1:]))
    out_spatial_shape = property(lambda self: list(self.output.sites.cells[1:]))
    is_subm = property(lambda self: self.source is self.output)
    ksize = property(lambda self: list(self.neighbours.forward.geometry.size))
    stride = property(lambda self: list(self.neighbours.forward.geometry.stride))
    padding = property(lambda self: list(self.neighbours.forward.geometry.padding))
    dilation = property(lambda self: list(self.neighbours.forward.geometry.dilation))
    voxel_num = in_voxel_num = out_voxel_num = None

    pair_fwd = property(lambda self: self.neighbours.forward.rows)
    pair_bwd = property(lambda self: self.neighbours.backward.rows)
    pair_mask_fwd_splits = property(lambda self: [wide_masks(self.neighbours.forward)[0]])
    pair_mask_bwd_splits = property(lambda self: [wide_masks(self.neighbours.backward)[0]])
    mask_argsort_fwd_splits = property(lambda self: [wide_masks(self.neighbours.forward)[1]])
    mask_argsort_bwd_splits = property(lambda self: [wide_masks(self.neighbours.backward)[1]])
    masks = (np.array([0xFFFFFFFF], dtype=np.uint32),)

    @property
    def indice_pair_num(self) -> torch.Tensor:
        return (self.neighbours.forward.rows >= 0).sum(1, dtype=torch.int32)

    @property
    def indice_pairs(self) -> torch.Tensor:
        table = self.neighbours.forward
        pairs = table.rows.new_full((2, table.offsets, table.far.rows), -1)
        for offset, (outputs, inputs) in enumerate(table.pairs):
            pairs[:, offset, : len(inputs)] = torch.stack([inputs, outputs])
        return pairs


def wide_masks(table: Table) -> tuple[torch.Tensor, torch.Tensor]:
    """A table's masks as one row of words for each site, and the sites that the rows belong to."""
    first, *others = table.groups
    words = [group.masks[group.order.argsort()[first.order.long()]] for group in others]
    return torch.stack([first.masks, *words], dim=1), first.order
