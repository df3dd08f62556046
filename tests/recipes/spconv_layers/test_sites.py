"""Indices that are wrong, repeated, or changed between layers, and what layers leave on a tensor."""

import contextlib
import weakref

import pytest
import scenes
import spconv.pytorch as spconv
import torch
from scenes import assert_near, rebuilt
from spconv.core import ConvAlgo
from spconv.pytorch import functional, ops
from spconv.pytorch.spatial import RemoveDuplicate

USES = {
    "submanifold": lambda x: spconv.SubMConv3d(4, 4, 3).to(x.features.device)(x),
    "strided": lambda x: spconv.SparseConv3d(4, 4, 3, 2).to(x.features.device)(x),
    "pool": lambda x: spconv.SparseAvgPool3d(2)(x),
    "global pool": lambda x: spconv.SparseGlobalMaxPool()(x),
    "dense": lambda x: x.dense(),
    "sum": lambda x: functional.sparse_add(x, x),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(("column", "value"), [(0, 2), (0, -1), (1, 6), (3, -1), (2, 2**31 - 1)])
def test_a_site_outside_the_grid_is_named(device, use, column, value):
    x = scenes.cube(device)
    x.indices[7, column] = value
    with pytest.raises(ValueError, match=r"Row 7 of the indices, .* is outside a batch of 2"):
        USES[use](x)


@pytest.mark.parametrize("use", USES)
def test_indices_of_another_type_or_length_are_refused(device, use):
    x = scenes.cube(device)
    with pytest.raises(ValueError, match="one row for each"):
        USES[use](x.replace_feature(x.features[1:]))
    with pytest.raises(AssertionError, match=r"must be torch\.int32"):
        spconv.SparseConvTensor(x.features, x.indices.long(), x.spatial_shape, 2)
    x.indices = x.indices.long()
    if use == "dense":
        assert torch.equal(scenes.at_sites(x.dense(), x), x.features)
    elif use in ("submanifold", "strided", "pool"):
        with pytest.raises(TypeError, match=r"must be torch\.int32"):
            USES[use](x)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: spconv.SubMConv3d(4, 4, 2), ValueError, "odd kernel size"),
        (lambda: spconv.SubMConv3d(5, 4, 3), ValueError, "takes 5 channels"),
        (lambda: spconv.SubMConv2d(4, 4, 3), ValueError, "is 2D"),
        (lambda: spconv.SparseConv3d(4, 4, 3, 0), ValueError, "must be positive"),
        (lambda: spconv.SubMConv3d(4, 4, 3).half(), TypeError, "same floating-point type"),
        (lambda: spconv.SparseInverseConv3d(4, 4, 3, "none"), ValueError, "earlier strided"),
        (
            lambda: spconv.SparseSequential(*[spconv.SparseMaxPool3d(2, indice_key="a")] * 2),
            ValueError,
            "its own",
        ),
    ],
)
def test_a_layer_that_does_not_fit_says_why(device, make, error, message):
    with pytest.raises(error, match=message):
        make().to(device)(scenes.cube(device))


def test_a_grid_past_the_limit_is_refused(device):
    x = scenes.cube(device)
    x.spatial_shape = [2**21] * 3
    with pytest.raises(ValueError, match=r"fewer than 2\^63"):
        USES["submanifold"](x)


def test_neighbours_see_the_last_row_of_a_repeated_site(device):
    x = scenes.cube(device)
    stale = torch.randn(9, 4, device=device)
    features = torch.cat([stale, x.features]).requires_grad_()
    repeated = spconv.SparseConvTensor(features, torch.cat([x.indices[:9], x.indices]), x.spatial_shape, 2)
    submanifold, strided = spconv.SubMConv3d(4, 4, 3).to(device), spconv.SparseConv3d(4, 4, 3, 2).to(device)
    with pytest.warns(UserWarning, match="more than once"):
        assert_near(strided(repeated).dense(), strided(x).dense(), 1e-5)
        out = submanifold(repeated).features
    expected = submanifold(x.replace_feature(features[9:])).features
    own_centre = (features[:9] - features[9:18]) @ submanifold.weight[:, 1, 1, 1].T
    expected = torch.cat([expected[:9] + own_centre, expected])
    assert_near(out, expected, 1e-5)
    assert_near(*(torch.autograd.grad(y.square().sum(), features)[0] for y in (out, expected)), 1e-5)
    assert torch.equal(RemoveDuplicate()(repeated).dense(), x.dense())


def move_in_place(x):
    x.indices[:, 1:] = x.indices[:, 1:].flip(1)
    return x


def shuffle(x):
    order = torch.randperm(len(x.indices))
    x = x.replace_feature(x.features[order])
    x.indices = x.indices[order]
    return x


def drop_rows(x):
    x = x.replace_feature(x.features[::2])
    x.indices = x.indices[::2]
    return x


@pytest.mark.parametrize("change", [move_in_place, shuffle, drop_rows])
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_a_shared_key_never_serves_the_neighbours_of_other_indices(device, change, mode):
    layer = spconv.SubMConv3d(4, 4, 3, indice_key="shared").to(device)
    with mode():
        changed = change(layer(scenes.cube(device)))
        assert_near(layer(changed).features, layer(rebuilt(changed)).features, 1e-5)


@pytest.mark.parametrize("change", [move_in_place, shuffle, drop_rows])
def test_an_inverse_convolution_follows_changed_rows(device, change):
    x = scenes.cube(device, side=7)
    coarse = change(spconv.SparseConv3d(4, 4, 3, 2, indice_key="down").to(device)(x))
    inverse = spconv.SparseInverseConv3d(4, 4, 3, "down").to(device)
    weight = inverse.weight.cpu().movedim(-1, 0)
    expected = torch.conv_transpose3d(coarse.dense().cpu(), weight, inverse.bias.cpu(), stride=2)
    assert_near(inverse(coarse).features, scenes.at_sites(expected, x), 1e-5)


def test_indices_may_change_between_the_forward_and_the_backward_pass(device):
    """VoxelNeXt scales them in place."""
    net = spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), spconv.SparseConv3d(4, 4, 3, 2)).to(device)
    x, gradients = scenes.cube(device), []
    for scale in (1, 2):
        source = rebuilt(x)
        out = net(source)
        source.indices *= scale
        out.indices *= scale
        gradients.append(torch.autograd.grad(out.features.square().sum(), net[0].weight)[0])
    assert_near(*gradients, 1e-6)


def test_the_backward_pass_frees_the_neighbours_and_can_be_repeated(device):
    layer = spconv.SubMConv3d(4, 4, 3, indice_key="shared").to(device)
    out = layer(layer(scenes.cube(device)))
    table, loss = weakref.ref(out.indice_dict["shared"].pair_fwd), out.features.square().sum()
    assert table() is not None
    (first,) = torch.autograd.grad(loss, layer.weight, retain_graph=True)
    assert table() is None
    assert torch.equal(torch.autograd.grad(loss, layer.weight)[0], first)


def test_output_rows_keep_upstreams_order(device):
    x = scenes.cube(device)
    out = spconv.SparseConv3d(4, 4, 3, 2, 1).to(device)(x)
    geometry = ([3] * 3, [2] * 3, [1] * 3, [1] * 3, [0] * 3)
    assert torch.equal(
        out.indices, ops.get_indice_pairs(x.indices, 2, [6] * 3, ConvAlgo.Native, *geometry)[0]
    )


@pytest.mark.parametrize("kind", [spconv.SubMConv3d, spconv.SparseConv3d])
def test_the_indice_dict_still_serves_upstreams_operators(device, kind):
    x, layer = scenes.cube(device), kind(4, 8, 3, bias=False, indice_key="key").to(device)
    out = layer(x)
    data, rows = out.indice_dict["key"], len(out.indices)
    assert torch.equal(data.indices, x.indices) and torch.equal(data.out_indices, out.indices)
    assert (data.spatial_shape, data.out_spatial_shape, data.ksize) == ([6] * 3, out.spatial_shape, [3] * 3)
    native = functional.indice_subm_conv if data.is_subm else functional.indice_conv
    results = [
        native(x.features, layer.weight, data.indice_pairs, data.indice_pair_num, rows, ConvAlgo.Native)
    ]
    if device == "cuda":
        masks = (data.pair_mask_fwd_splits, data.pair_mask_bwd_splits)
        orders = (data.mask_argsort_fwd_splits, data.mask_argsort_bwd_splits)
        tables = (data.pair_fwd, data.pair_bwd, *masks, *orders, rows, data.masks)
        results.append(functional.implicit_gemm(x.features, layer.weight, *tables, True, data.is_subm))
    for result in results:
        assert_near(result, out.features, 1e-5)
        gradients = (
            torch.autograd.grad(y.square().sum(), layer.weight, retain_graph=True)
            for y in (result, out.features)
        )
        assert_near(*(gradient for (gradient,) in gradients), 1e-5)


def test_the_low_level_operators_pool_a_huge_grid(device):
    sites = [[0, 0, 5, 4], [0, 0, 5, 5], [0, 2048, 5, 4]]  # the last is 2^32 output cells after the first
    indices = torch.tensor(sites, device=device).int().T.contiguous().T
    features = torch.tensor([[-1.0], [-2.0], [-3.0]], device=device, requires_grad=True)
    grid, geometry = (indices, 1, [4096, 2048, 2048]), ([1, 1, 2], [1, 1, 2], [0] * 3, [1] * 3, [0] * 3)
    out, pairs, counts = ops.get_indice_pairs(*grid, ConvAlgo.Native, *geometry)
    assert functional.indice_maxpool(features, pairs, counts, len(out)).tolist() == [[-1], [-3]]
    if device == "cuda":
        out, _, forward, backward, *_ = ops.get_indice_pairs_implicit_gemm(
            *grid, ConvAlgo.MaskImplicitGemm, *geometry
        )
        functional.indice_avgpool_implicit_gemm(features, forward, backward, len(out), True).sum().backward()
        assert features.grad.tolist() == [[0.5], [0.5], [1]]


def test_layers_record_their_sites_and_times(device):
    x = scenes.cube(device)
    x = spconv.SparseConvTensor(x.features, x.indices, x.spatial_shape, 2, benchmark=True, enable_timer=True)
    net = spconv.SparseSequential(
        spconv.SparseConv3d(4, 4, 3, name="conv", record_voxel_count=True),
        spconv.SparseMaxPool3d(2, name="pool"),
    ).to(device)
    spconv.assign_name_for_sparse_modules(net)
    out = net(x)
    conv, pool = out.benchmark_record["conv"], out.benchmark_record["pool"]
    assert (conv["type"], pool["type"]) == ("SparseConvolution", "SparseMaxPool")
    assert conv["num_out_points"] == pool["num_points"] == net[0].get_max_num_voxels().tolist()
    assert len(conv["time"]) == len(pool["indice_gen_time"]) == 1
    if device == "cuda":
        assert len(out._timer.get_all_pair_time()) == 4
