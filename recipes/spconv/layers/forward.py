"""The forward methods of spconv's convolutions and pools. Upstream's classes keep their parameters."""

from typing import Any

import torch
import torch.nn.functional as F
from cumm.tensorview.gemm import Activation
from spconv.pytorch import ops

from . import convolution, native, pooling, profiling, tensors
from .cache import SiteCache, SparseConvTensor, cache_of, new_cache
from .geometry import Geometry, centred, output_cells
from .indice_data import IndiceData, wide_masks
from .neighbours import between
from .sites import reach_sites
from .torch_versions import eager

Layer = Any
_NO_ACTIVATION = Activation.None_


@eager
def convolve(
    layer: Layer,
    training: bool,
    input: SparseConvTensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    add_input: SparseConvTensor | None = None,
    channel_scale: torch.Tensor | None = None,
    output_scale: float | None = None,
    name: str | None = None,
    sparse_unique_name: str = "",
    act_type: Activation = _NO_ACTIVATION,
    act_alpha: float = 0,
    act_beta: float = 0,
) -> SparseConvTensor:
    """The activation of convolution plus bias plus `add_input`. It replaces upstream's `_conv_forward`."""
    features = input.features
    if features.shape[-1] != layer.in_channels:
        raise ValueError(
            f"The layer takes {layer.in_channels} channels, but the input has {features.shape[-1]}."
        )
    if layer.conv1x1 and not weight.is_quantized and not _undoes_a_stride(layer, input):
        output = _convolve_pointwise(layer, input, weight)
    else:
        with native.device_of(features):
            link = _link(layer, input, layer.inverse, layer.transposed)
            if weight.is_quantized:
                scales = (output_scale, channel_scale)
                result = _convolve_int8(features, weight, bias, link, add_input, scales, act_type, act_alpha)
                return _output(layer, input, link, result)
            if layer.conv1x1:
                weight = _as_matrix(layer, weight).T.reshape(weight.shape)
            with profiling.stage("forward", layer, input):
                result = convolution.convolve(features, weight, link.neighbours, layer.fp32_accum)
        output = _output(layer, input, link, result)

    if bias is not None:
        output._features += bias
    if add_input is not None:
        output = output + add_input
    if act_type is not _NO_ACTIVATION:
        output._features = _activate(output.features, act_type, act_alpha)
    return output


@eager
def pool(layer: Layer, input: SparseConvTensor, reduction: pooling.Reduction) -> SparseConvTensor:
    with native.device_of(input.features):
        link = _link(layer, input)
        with profiling.stage("forward", layer, input):
            features = pooling.pool(input.features, link.neighbours.forward, reduction)
    return _output(layer, input, link, features)


@eager
def pool_frames(input: SparseConvTensor, reduction: pooling.Reduction) -> torch.Tensor:
    frame_of_row = tensors.checked_indices(input)[:, 0]
    return pooling.pool_frames(input.features, frame_of_row, input.batch_size, reduction)


def _link(
    layer: Layer, input: SparseConvTensor, inverse: bool = False, transposed: bool = False
) -> IndiceData:
    """The output's sites, and their neighbours in the input."""
    if len(input.spatial_shape) != layer.ndim:
        raise ValueError(
            f"The layer is {layer.ndim}D, but the input's spatial shape is {input.spatial_shape}."
        )
    with profiling.stage("gen_pairs", layer, input):
        source = cache_of(input, layer.indice_key)
        if layer.subm:
            geometry = centred(tuple(layer.kernel_size), tuple(layer.dilation))
            return IndiceData(source, source, source.submanifold(geometry), layer.algo)
        if inverse:
            return _link_back(layer, input, source)
        if layer.indice_key in input.indice_dict:
            raise ValueError(
                f"An earlier layer already used indice_key {layer.indice_key!r}. Only submanifold and "
                "inverse layers can share a key, so give this one its own."
            )
        geometry = _geometry(layer, transposed)
        output = SiteCache(*reach_sites(source.sites, geometry))
        return IndiceData(source, output, between(source.sites, output.sites, geometry), layer.algo)


def _geometry(layer: Layer, transposed: bool) -> Geometry:
    return Geometry(
        tuple(layer.kernel_size),
        tuple(layer.stride),
        tuple(layer.padding),
        tuple(layer.dilation),
        transposed,
        tuple(layer.output_padding) if transposed else (),
    )


def _link_back(layer: Layer, input: SparseConvTensor, source: SiteCache) -> IndiceData:
    earlier = input.indice_dict.get(layer.indice_key)
    if not isinstance(earlier, IndiceData) or earlier.is_subm:
        raise ValueError(
            "An inverse convolution needs the indice_key of an earlier strided convolution or pool. "
            f"Its key is {layer.indice_key!r}, and the input has {list(input.indice_dict)}."
        )
    if earlier.ksize != list(layer.kernel_size) or earlier.output.sites.cells != source.sites.cells:
        raise ValueError(
            f"The layer with indice_key {layer.indice_key!r} had kernel size {earlier.ksize} and gave the "
            f"spatial shape {earlier.out_spatial_shape}, but its inverse has {layer.kernel_size} and gets "
            f"{input.spatial_shape}. These and the batch size must agree."
        )
    output, neighbours = earlier.source, earlier.neighbours
    if not output.describes(output.indices, output.sites.cells):
        output = new_cache(output.indices, output.sites.cells)
    if output is not earlier.source or source is not earlier.output:  # rows were dropped, added or moved
        neighbours = between(output.sites, source.sites, neighbours.forward.geometry)
    return IndiceData(source, output, neighbours.inverse(), layer.algo)


def _output(
    layer: Layer, input: SparseConvTensor, link: IndiceData, features: torch.Tensor
) -> SparseConvTensor:
    output = input.replace_feature(features)
    output.indices, output._cache = link.output.indices, link.output
    output.spatial_shape = list(link.output.sites.cells[1:])
    output.indice_dict = input.indice_dict.copy()
    if layer.indice_key is not None:
        output.indice_dict.setdefault(layer.indice_key, link)
    if (
        layer.record_voxel_count
        and (most := getattr(layer, "max_num_voxels_during_training", None)) is not None
    ):
        most.clamp_(min=features.shape[0])
    profiling.count_sites(layer, input, features.shape[0])
    return output


def _as_matrix(layer: Layer, weight: torch.Tensor) -> torch.Tensor:
    """Upstream reads the weight of a 1x1 layer as [in, out], and trained checkpoints depend on that."""
    return weight.reshape(layer.in_channels, layer.out_channels)


def _undoes_a_stride(layer: Layer, input: SparseConvTensor) -> bool:
    earlier = input.indice_dict.get(layer.indice_key) if layer.inverse else None
    return earlier is not None and not earlier.is_subm


def _convolve_pointwise(layer: Layer, input: SparseConvTensor, weight: torch.Tensor) -> SparseConvTensor:
    features, matrix = input.features, _as_matrix(layer, weight)
    dtype = convolution.result_dtype(features, weight)
    if features.is_cpu and dtype == torch.float16:  # torch multiplies these on the CPU only from 2.2
        features, matrix = features.float(), matrix.float()
    output = input.replace_feature((features @ matrix).to(dtype))
    if layer.transposed:
        output.spatial_shape = list(output_cells(_geometry(layer, True), (1, *input.spatial_shape))[1:])
    return output


def _convolve_int8(
    features: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    link: IndiceData,
    add_input: SparseConvTensor | None,
    scales: tuple[float | None, torch.Tensor | None],
    act_type: Activation,
    act_alpha: float,
) -> torch.Tensor:
    """Upstream's kernels, which NVRTC compiles, also add and activate."""
    table, (output_scale, channel_scale) = link.neighbours.forward, scales
    if not (features.is_cuda and features.is_quantized) or bias is None or output_scale is None:
        raise ValueError("An int8 convolution needs quantized features on a GPU, a bias and an output scale.")
    if not (table.near.rows and table.far.rows):
        zeros = torch.zeros((table.near.rows, weight.shape[0]), device=features.device)
        return torch.quantize_per_tensor(zeros, output_scale, 0, torch.qint8)
    masks, order = wide_masks(table)
    result: torch.Tensor = ops.implicit_gemm(
        features,
        weight,
        table.rows,
        [masks],
        [order],
        table.near.rows,
        link.masks,
        is_train=False,
        is_subm=link.is_subm,
        bias=bias,
        act_alpha=act_alpha,
        act_type=act_type,
        output_scale=output_scale,
        scale=channel_scale,
        output_add=None if add_input is None else add_input.features,
        output_add_scale=0.0 if add_input is None else add_input.q_scale(),
    )[0]
    return result


def _activate(features: torch.Tensor, kind: Activation, slope: float) -> torch.Tensor:
    if kind == Activation.None_:
        return features
    if kind == Activation.ReLU:
        return features.relu()
    if kind == Activation.Sigmoid:
        return features.sigmoid()
    if kind == Activation.LeakyReLU:
        return F.leaky_relu(features, slope)
    raise ValueError(f"spconv has no fused activation {kind}.")
