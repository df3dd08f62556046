"""Sparse tensors and the containers that combine them."""

from random import Random

import pytest
import scenes
import spconv.pytorch as spconv
import torch
from scenes import assert_near, seeds, site_list
from spconv.pytorch import functional
from spconv.pytorch.core import scatter_nd
from spconv.pytorch.tables import AddTableMisaligned


@pytest.mark.parametrize("seed", seeds(20))
def test_dense_and_back(device, seed):
    random = Random(seed)
    shape = [random.randint(1, 5) for _ in range(random.randint(1, 4))]
    x = scenes.sparse(random, scenes.small_sites(random, shape, 3), shape, 3, 2, device)
    expected = torch.zeros(3, *shape, 2)
    for site, row in zip(site_list(x), x.features.detach().cpu(), strict=True):
        expected[site] = row
    assert torch.equal(x.dense(channels_first=False).cpu(), expected)
    assert torch.equal(scatter_nd(x.indices.long(), x.features, list(expected.shape)).cpu(), expected)
    dense = spconv.ToDense()(x)
    assert dense.is_contiguous() and torch.equal(dense.cpu(), expected.movedim(-1, 1))

    again = spconv.SparseConvTensor.from_dense(dense.movedim(1, -1))
    assert torch.equal(again.dense(), dense)
    (gradient,) = torch.autograd.grad(again.features.square().sum(), x.features)
    assert_near(gradient, 2 * x.features, 1e-6)


@pytest.mark.parametrize("seed", seeds(20))
def test_sums_over_different_sites(device, seed):
    random = Random(seed)
    ndim = random.randint(1, 3)
    shape, choose = random.choice(
        [([4] * ndim, scenes.small_sites), (scenes.HUGE_SHAPES[ndim], scenes.huge_sites)]
    )
    terms = [
        scenes.sparse(random, choose(random, shape, 3), shape, 3, 2, device)
        for _ in range(random.randint(1, 3))
    ]
    add = random.choice(
        [functional.sparse_add, functional.sparse_add_hash_based, lambda *x: AddTableMisaligned()(x)]
    )
    expected = {}
    for term in terms:
        for site, row in zip(site_list(term), term.features.detach().cpu(), strict=True):
            expected[site] = expected.get(site, 0) + row
    total = add(*terms)
    assert site_list(total) == sorted(expected)
    for site, row in zip(site_list(total), total.features, strict=True):
        assert_near(row, expected[site], 1e-4)
    total.features.sum().backward()
    assert all((term.features.grad == 1).all() for term in terms)


def test_tensors_with_the_same_sites_add_and_join(device):
    x = scenes.cube(device)
    narrow = scenes.rebuilt(x).replace_feature(x.features[:, :2])
    both = spconv.ConcatTable().add(spconv.Identity()).add(spconv.SparseReLU())
    assert torch.equal(
        spconv.SparseSequential(both, spconv.AddTable())(x).features, x.features + x.features.relu()
    )
    assert torch.equal(spconv.JoinTable()([x, narrow]).dense(), torch.cat([x.dense(), narrow.dense()], dim=1))
    assert torch.equal(spconv.AddTable()([x]).features, x.features)
    total = scenes.rebuilt(x)
    total += x
    assert torch.equal(total.features, 2 * x.features) and not (x + x.minus()).features.any()


@pytest.mark.parametrize("combine", [spconv.AddTable(), spconv.JoinTable(), lambda pair: pair[0] + pair[1]])
def test_rows_of_different_sites_are_never_combined(device, combine):
    x = scenes.cube(device)
    with pytest.raises(ValueError, match="different indices"):
        combine([x, spconv.SparseConvTensor(x.features, x.indices.flip(0), x.spatial_shape, 2)])


def test_selecting_rows_leaves_the_original_alone(device):
    x = spconv.SparseMaxPool3d(2, indice_key="down")(scenes.cube(device))
    keep = x.features[:, 0] > 0.5
    selected = x.select_by_index(keep)
    assert torch.equal(selected.features, x.features[keep]) and torch.equal(selected.indices, x.indices[keep])
    assert (list(selected.indice_dict), list(x.indice_dict)) == ([], ["down"])
