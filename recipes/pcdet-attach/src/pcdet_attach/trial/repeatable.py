"""Makes a model compute the same with every torch and on every device, up to rounding."""

import random
import zlib
from typing import Any

import numpy as np
import torch

from . import scenes


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


def settle_torch() -> None:
    """Settles what torch leaves open: the order of equal values, TF32, and a GPU's own random numbers."""
    sort, rand = torch.sort, torch.rand

    def stable_sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
        return sort(input, dim=dim, descending=descending, stable=True)

    def stable_topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
        parts = stable_sort(input, dim, largest)
        return torch.return_types.topk([part.narrow(dim, 0, k).contiguous() for part in parts])

    def rand_on_cpu(*size: Any, device: Any = None, **options: Any) -> Any:
        return rand(*size, **options).to(device)

    for holder in (torch, torch.Tensor):
        holder.sort, holder.topk = stable_sort, stable_topk
    torch.rand = rand_on_cpu
    torch.backends.cudnn.allow_tf32 = False


def _set_weights(model: Any) -> None:
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:  # such as BEVFusion's geometry
            continue
        values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, parameter.shape)
        if parameter.ndim > 1:
            values *= (3 / parameter[0].numel()) ** 0.5  # keeps the variance from layer to layer
        else:
            values = 0.1 * values + name.endswith("weight")  # a normalisation's scale, or a bias
        if name.endswith(".bn3.weight"):  # or a ResNet's 33 blocks would each magnify the rounding
            values *= 0.1
        parameter.data.copy_(torch.as_tensor(values))


def _stop_dropout(model: Any) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            module.p = 0.0
        elif isinstance(module, torch.nn.MultiheadAttention):
            module.dropout = 0.0
        elif hasattr(module, "drop_prob"):  # Swin's DropPath
            module.drop_prob = 0.0


def _sorted(tensor: Any) -> Any:
    if not hasattr(tensor, "replace_feature"):
        return tensor
    order = torch.as_tensor(np.lexsort(tensor.indices.cpu().numpy().T[::-1].copy()))
    return type(tensor)(
        tensor.features[order], tensor.indices[order], tensor.spatial_shape, tensor.batch_size
    )


def _sort_voxels(_module: object, _inputs: object, batch: Any) -> None:
    """A GPU orders a strided layer's voxels differently, and later steps take the first that they find."""
    levels = batch.get("multi_scale_3d_features", {})
    levels.update({name: _sorted(level) for name, level in levels.items()})
    if "encoded_spconv_tensor" in batch:
        batch["encoded_spconv_tensor"] = _sorted(batch["encoded_spconv_tensor"])


def _propose_near_labels(layer: Any) -> None:
    """An untrained first stage finds nothing, which would leave the second stage's box losses at 0."""
    usual = layer.forward

    def forward(batch: Any) -> object:
        random = np.random.RandomState(0)
        if "trajectory_rois" not in batch:  # MPPNet reads such proposals from its dataset
            for rois, classes, labels in zip(
                batch["rois"], batch["roi_labels"], batch["gt_boxes"], strict=True
            ):
                labels = labels[labels[:, -1] > 0].cpu().numpy()
                chosen = labels[np.arange(len(rois)) % len(labels)]
                rois.data.copy_(torch.as_tensor(scenes.near(chosen, random)[:, : rois.shape[1]]))
                classes.copy_(torch.as_tensor(chosen[:, -1]))
        return usual(batch)

    layer.forward = forward


def prepare(model: Any) -> None:
    _set_weights(model)
    _stop_dropout(model)
    if getattr(model, "backbone_3d", None) is not None:
        model.backbone_3d.register_forward_hook(_sort_voxels)
    if layer := getattr(getattr(model, "roi_head", None), "proposal_target_layer", None):
        _propose_near_labels(layer)
