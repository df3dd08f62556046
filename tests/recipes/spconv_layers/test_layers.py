"""Every convolution and pool, output and gradients, against plain loops and against dense torch."""

import contextlib
import math
from random import Random

import loops
import pytest
import scenes
import spconv.pytorch as spconv
import torch
import torch.nn.functional as F
from scenes import TOLERANCE, assert_near, at_sites, seeds, site_list
from spconv.core import ConvAlgo
from spconv.pytorch import pool

CONVOLUTIONS = ("SubMConv", "SparseConv", "SparseConvTranspose", "SparseInverseConv")
POOLS = ("SparseMaxPool", "SparseAvgPool", "submanifold pool")


def random_window(random, ndim, submanifold):
    sizes = [1, 3, 3, 5] if submanifold else [1, 2, 3, 3, 4]
    size = [random.choice(sizes + ([35] if ndim == 1 else [7] if ndim == 2 else [])) for _ in range(ndim)]
    if math.prod(size) > 125:
        size = [3] * ndim
    dilation = [random.choice([1, 1, 2, 3]) for _ in size]
    if submanifold:
        return loops.Window(
            size, [1] * ndim, [k // 2 * d for k, d in zip(size, dilation, strict=True)], dilation
        )
    stride = [random.choice([1, 2, 2, 3]) for _ in size]
    padding = [random.choice([0, k // 2 * d, 1]) for k, d in zip(size, dilation, strict=True)]
    return loops.Window(size, stride, padding if math.prod(size + stride) > 1 else [0] * ndim, dilation)


def make_layer(kind, window, channels, random):
    ndim, algo = len(window.size), random.choice([None, *ConvAlgo])
    if kind == "submanifold pool":
        return pool.SparseMaxPool(ndim, **options(window), subm=True, algo=algo)
    if kind in POOLS:
        return getattr(pool, kind)(ndim, **options(window), algo=algo)
    geometry = {"kernel_size": window.size, "indice_key": "down"} if "Inverse" in kind else options(window)
    return getattr(spconv, f"{kind}{ndim}d")(*channels, **geometry, bias=random.random() < 0.5, algo=algo)


def options(window):
    return dict(zip(("kernel_size", "stride", "padding", "dilation"), vars(window).values(), strict=True))


@pytest.mark.parametrize("kind", CONVOLUTIONS + POOLS)
@pytest.mark.parametrize("seed", seeds(60))
def test_against_loops(device, kind, seed):
    random = Random(f"{kind} {seed}")
    torch.manual_seed(seed)
    ndim, batch = random.choice([1, 2, 2, 3, 3, 3, 4]), 3
    submanifold, spreads = kind.lower().startswith("subm"), kind in CONVOLUTIONS[2:]
    window = random_window(random, ndim, submanifold)
    channels = random.choice([(1, 1), (3, 5), (4, 16), (16, 16), (32, 24), (64, 72)])
    dtype = random.choice([torch.float32] * 3 + list(TOLERANCE))
    autocast = dtype in (torch.bfloat16, *[torch.float16] * (device == "cuda")) and random.random() < 0.5
    stored = torch.float32 if autocast and kind in CONVOLUTIONS else dtype
    if random.random() < 0.25 and not (ndim == 1 and kind == "SparseConvTranspose"):
        shape = scenes.HUGE_SHAPES[ndim]
        sites = scenes.huge_sites(random, shape, batch)
    else:
        shape = [random.randint(1, 12 // ndim + 4) + random.choice([0, k, 3 * k]) for k in window.size]
        shape = shape if math.prod(shape) < 20_000 else [min(length, 9) for length in shape]
        sites = scenes.small_sites(random, shape, batch)
    if kind == "SparseConvTranspose":  # each site gives an output for each tap
        sites = sites[: 20_000 // math.prod(window.size) ** 2]
    layer = make_layer(kind, window, channels, random).to(device, stored).train(random.random() < 0.5)
    x = scenes.sparse(random, sites, shape, batch, channels[0], device, stored)

    out_shape = (window.fine_shape if kind == "SparseConvTranspose" else window.coarse_shape)(shape)
    if min(out_shape) < 1:
        if kind != "SparseInverseConv":
            with pytest.raises(ValueError, match="too small"):
                layer(x)
        return
    if kind == "SparseInverseConv":
        x = pool.SparseMaxPool(ndim, **options(window), indice_key="down")(x)
        x = x.replace_feature(x.features.detach().requires_grad_())
        out_shape, out_sites = shape, set(sites)
    elif submanifold:
        out_sites = set(sites)
    else:
        out_sites = loops.reached(
            sites, window, window.fine_site if spreads else window.coarse_site, out_shape
        )
    for parameter in layer.parameters():
        parameter.data = scenes.relaid(parameter.data, random)

    with torch.autocast(device, dtype) if autocast else contextlib.nullcontext():
        out = layer(x)
        with torch.no_grad():
            without_graph = layer(x)
    assert (out.spatial_shape, out.features.dtype, out.indices.dtype) == (out_shape, dtype, torch.int32)
    assert sorted(site_list(out)) == sorted(out_sites)
    if submanifold or kind == "SparseInverseConv":
        assert site_list(out) == sites
    assert torch.equal(without_graph.indices, out.indices)

    ours = [x.features, *layer.parameters()]
    features, *parameters = exact = [t.detach().cpu().double().requires_grad_() for t in ours]
    step = window.coarse_site if spreads else window.fine_site
    table = loops.neighbours(site_list(x), site_list(out), window, step)
    if kind in POOLS:
        expected = (loops.mean if kind == "SparseAvgPool" else loops.maximum)(features, table)
    else:
        weight = parameters[0]
        if layer.conv1x1:  # stored as [in, out]
            weight = weight.reshape(channels).T.reshape(weight.shape)
        expected = loops.convolve(features, table, weight) + sum(parameters[1:])
    assert_near(out.features, expected, TOLERANCE[dtype])
    assert_near(without_graph.features, expected, TOLERANCE[dtype])

    gradient = torch.randn(expected.shape).to(dtype)
    out.features.backward(scenes.relaid(gradient.to(device), random))
    expected.backward(gradient.double())
    for tensor, reference in zip(ours, exact, strict=True):
        assert_near(tensor.grad, reference.grad, TOLERANCE[dtype] * 3)


@pytest.mark.parametrize("kind", ["SparseConv", "SparseConvTranspose", "SparseMaxPool", "SparseAvgPool"])
@pytest.mark.parametrize("seed", seeds(12))
def test_against_dense_torch(device, kind, seed):
    random = Random(f"{kind} {seed}")
    ndim = seed % 3 + 1
    size, stride = [random.randint(2, 3) for _ in range(ndim)], [random.randint(1, 3) for _ in range(ndim)]
    padding = [random.randint(0, 1) for _ in size]
    dilation = [1 if kind == "SparseAvgPool" else random.randint(1, 2) for _ in size]
    geometry = (stride, padding, dilation)
    occupied = torch.rand(2, 1, *[7] * ndim) < 0.5
    dense = (torch.randn(2, 3, *[7] * ndim).double().round() * occupied).requires_grad_()
    x = spconv.SparseConvTensor(torch.zeros(0, 3), occupied[:, 0].nonzero().int().to(device), [7] * ndim, 2)
    x = x.replace_feature(at_sites(dense, x).float().to(device))

    layer = getattr(spconv, f"{kind}{ndim}d")(*(() if "Pool" in kind else (3, 4)), size, *geometry)
    if kind == "SparseConv":
        weight = layer.weight.detach().double().movedim(-1, 1)
        expected = getattr(F, f"conv{ndim}d")(dense, weight, layer.bias.double().detach(), *geometry)
    elif kind == "SparseConvTranspose":
        weight, bias = layer.weight.detach().double().movedim(-1, 0), layer.bias.detach().double()
        expected = getattr(F, f"conv_transpose{ndim}d")(
            dense, weight, bias, stride, padding, dilation=dilation
        )
    elif kind == "SparseMaxPool":
        expected = getattr(F, f"max_pool{ndim}d")(dense.masked_fill(~occupied, -1e9), size, *geometry)
    else:
        average = getattr(F, f"avg_pool{ndim}d")
        share = average(occupied.double(), size, stride, padding)
        expected = average(dense, size, stride, padding) / share.clamp(min=1e-9)
    out = layer.to(device)(x)

    assert out.spatial_shape == list(expected.shape[2:])
    expected, gradient = at_sites(expected, out), torch.randn(out.features.shape)
    assert_near(out.features, expected, 1e-5)
    (ours,) = torch.autograd.grad(out.features, dense, gradient.to(device))
    (exact,) = torch.autograd.grad(expected, dense, gradient.double())
    assert_near(ours, exact * occupied, 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels", [(5, 16), (32, 64), (128, 128)])
def test_many_tiles_on_a_gpu(gpu, dtype, channels):
    """Enough rows for the sorts and the split sums of real scenes, against the float64 path."""
    ins, outs = channels
    net = spconv.SparseSequential(
        spconv.SubMConv3d(ins, outs, 3),
        spconv.SparseConv3d(outs, outs, 3, 2, indice_key="down"),
        spconv.SubMConv3d(outs, outs, (5, 3, 3)),
        spconv.SparseInverseConv3d(outs, ins, 3, indice_key="down"),
    ).to(gpu, dtype)
    x, results = scenes.cube(gpu, ins, side=64, fill=0.08), []
    gradient = torch.randn_like(x.features).to(dtype)
    for precision in (dtype, torch.float64):
        features = x.features.to(dtype).to(precision).requires_grad_()
        out = net.to(precision)(x.replace_feature(features)).features
        results.append(
            [out, *torch.autograd.grad(out, [features, *net.parameters()], gradient.to(precision))]
        )
    for got, exact in zip(*results, strict=True):
        assert_near(got, exact, TOLERANCE[dtype] * 3)


@pytest.mark.parametrize("reduction", ["Max", "Avg"])
@pytest.mark.parametrize("seed", seeds(15))
def test_global_pools(device, reduction, seed):
    random = Random(seed)
    shape, dtype = [4] * random.randint(1, 3), random.choice(list(TOLERANCE))
    x = scenes.sparse(random, scenes.small_sites(random, shape, 4), shape, 4, 3, device, dtype)
    exact = x.features.detach().cpu().double().requires_grad_()
    frames = [exact[x.indices[:, 0].cpu() == frame] for frame in range(4)]
    reduce = (lambda rows: rows.max(0).values) if reduction == "Max" else (lambda rows: rows.mean(0))
    expected = torch.stack([reduce(rows) if len(rows) else rows.sum(0) for rows in frames])
    out = getattr(spconv, f"SparseGlobal{reduction}Pool")()(x)
    assert_near(out, expected, TOLERANCE[dtype])
    out.sum().backward()
    expected.sum().backward()
    assert_near(x.features.grad, exact.grad, TOLERANCE[dtype])


def test_max_pooling_keeps_nan_and_infinity(device):
    features = torch.tensor([[1.0, -math.inf, 1.0], [math.nan, -math.inf, math.inf]], device=device)
    x = spconv.SparseConvTensor(features, torch.tensor([[0, 0], [0, 1]], device=device).int(), [2], 1)
    for pooled in (spconv.SparseMaxPool1d(2)(x).features, spconv.SparseGlobalMaxPool()(x)):
        assert str(pooled.tolist()) == "[[nan, -inf, inf]]"


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("activation", ["None_", "ReLU", "LeakyReLU", "Sigmoid"])
def test_the_activation_follows_the_bias_and_the_residual(device, size, activation):
    from cumm.tensorview.gemm import Activation

    x, layer = scenes.cube(device), spconv.SubMConv3d(4, 4, size).to(device).eval()
    total = layer(x).features + x.features
    layer.act_type, layer.act_alpha = getattr(Activation, activation), 0.1
    expected = {"ReLU": total.relu(), "LeakyReLU": F.leaky_relu(total, 0.1), "Sigmoid": total.sigmoid()}
    assert_near(layer(x, x).features, expected.get(activation, total), 1e-6)


def test_a_network_with_no_sites_gives_every_parameter_a_gradient(device):
    net = spconv.SparseSequential(
        spconv.SparseConv3d(4, 8, 3, 2),
        torch.nn.BatchNorm1d(8),
        torch.nn.Linear(8, 6),
        spconv.SubMConv3d(6, 5, 3),
        spconv.ToDense(),
    ).to(device)
    out = net(scenes.cube(device, fill=0))
    out.sum().backward()
    assert out.shape == (2, 5, 2, 2, 2)
    assert all(parameter.grad is not None and not parameter.grad.any() for parameter in net.parameters())
