"""Voxelisers, hash tables and box operators, against plain loops and shapely."""

import copy
import math
import pickle
from multiprocessing.reduction import ForkingPickler
from random import Random

import numpy as np
import pytest
import scenes
import torch
from cumm import tensorview as tv
from scenes import seeds
from spconv import utils
from spconv.pytorch.hash import HashTable
from spconv.pytorch.utils import PointToVoxel, gather_features_by_pc_voxel_id

COPIES = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def cloud(random, ndim):
    """Points and a voxeliser's settings. The voxel size is a power of two, so that no division rounds."""
    cells = random.choice([[4] * ndim, [5, 3, 2, 2][:ndim], [2**17, 2**16, 2**10, 2][:ndim]])
    low, width = [random.choice([0, -8]) for _ in cells], ndim + random.randint(0, 2)
    points = torch.randn(random.choice([0, 1, 50, 300, 300]), width)
    for point in points:
        for axis in range(ndim):
            cell = random.choice([0, 0, 1, 1, cells[axis] // 2, cells[axis] - 1] * 3 + [-1, cells[axis]])
            point[axis] = low[axis] + (cell + random.choice([0, 0.25, 0.5])) / 2
        if random.random() < 0.1:
            point[random.randrange(ndim)] = random.choice([math.nan, math.inf, -math.inf, 1e30])
    bounds = low + [start + count / 2 for start, count in zip(low, cells, strict=True)]
    return points, ([0.5] * ndim, bounds, width, random.choice([3, 1000]), random.choice([1, 3, 300]))


def check_voxels(points, settings, empty_mean, in_order, voxels, sites, counts):
    """A GPU keeps any voxels and points when there are too many; the CPU keeps the first."""
    _, bounds, _, max_voxels, max_points = settings
    ndim, members, cell_of_point = len(bounds) // 2, {}, []
    for point in points.tolist():
        inside = all(bounds[axis] <= point[axis] < bounds[ndim + axis] for axis in range(ndim))
        cell = tuple(int((point[axis] - bounds[axis]) * 2) for axis in range(ndim))[::-1] if inside else None
        cell_of_point.append(cell)
        if inside:
            members.setdefault(cell, []).append(point)
    found = [tuple(site) for site in sites.tolist()]
    assert len(found) == len(set(found)) == min(len(members), max_voxels)
    assert not in_order or found == list(members)[:max_voxels]
    for cell, voxel, count in zip(found, voxels, counts.tolist(), strict=True):
        assert count == min(len(members[cell]), max_points)
        held = voxel[:count].tolist()
        assert held == members[cell][:count] if in_order else all(point in members[cell] for point in held)
        spare = np.mean(held, axis=0) if empty_mean else np.zeros(points.shape[1])
        assert np.allclose(voxel[count:], spare, rtol=1e-5, atol=1e-5)
    return [found.index(cell) if cell in found else -1 for cell in cell_of_point]


@pytest.mark.parametrize("seed", seeds(40))
def test_point_to_voxel(device, seed):
    random = Random(seed)
    points, settings = cloud(random, seed % 4 + 1)
    voxelise, empty_mean = random.choice(COPIES)(PointToVoxel(*settings, device)), random.random() < 0.5
    voxelise(points.flip(0).to(device))  # nothing of an earlier call may remain
    given = scenes.relaid(points.to(device, random.choice([torch.float32, torch.float64])), random)
    *result, ids = voxelise.generate_voxel_with_id(given, empty_mean=empty_mean)
    arrays = (tensor.cpu().numpy() for tensor in result)
    assert ids.tolist() == check_voxels(points, settings, empty_mean, device == "cpu", *arrays)
    numbers = torch.arange(len(result[0]), device=device)[:, None]
    assert gather_features_by_pc_voxel_id(numbers, ids, invalid_value=-1).flatten().tolist() == ids.tolist()


@pytest.mark.parametrize("seed", seeds(40))
def test_voxelisers_without_torch(device, seed):
    random, ndim = Random(seed), seed % 4 + 1
    points, settings = cloud(random, ndim)
    kind = getattr(utils, f"Point2Voxel{'CPU' if device == 'cpu' else 'GPU'}{ndim}d")
    voxeliser, empty_mean = random.choice(COPIES)(kind(*settings)), random.random() < 0.5
    if device == "cpu":
        array = scenes.relaid(points, random).numpy()
        if random.random() < 0.3:
            array = array[::-1].copy()[::-1]
        result = (voxeliser.point_to_voxel_empty_mean if empty_mean else voxeliser.point_to_voxel)(
            tv.from_numpy(array)
        )
    else:
        given = tv.from_numpy(points.numpy())
        result = voxeliser.point_to_voxel_hash(given.cuda() if len(points) else given, empty_mean=empty_mean)
    arrays = [part.cpu().numpy() if part.dim(0) else np.zeros(0) for part in result]
    check_voxels(points, settings, empty_mean, device == "cpu", *arrays)


def test_spawned_workers_do_not_share_a_voxelisers_buffers():
    voxelise = PointToVoxel([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 8, 4)
    in_worker = pickle.loads(ForkingPickler.dumps(voxelise))
    in_worker(torch.ones(1, 3))
    assert not voxelise.voxels.any()


@pytest.mark.parametrize("kind", [PointToVoxel, utils.Point2VoxelCPU3d])
@pytest.mark.parametrize(
    ("size", "bounds"), [([0, 1, 1], [0, 0, 0, 4, 4, 4]), ([1, 1, 1], [0, 4, 0, 4, 0, 4])]
)
def test_a_range_that_holds_no_grid_is_refused(kind, size, bounds):
    with pytest.raises(ValueError, match="all minima, then all maxima"):
        kind(size, bounds, 3, 8, 4)


def test_points_of_another_width_are_refused(device):
    with pytest.raises((RuntimeError, ValueError), match="num features"):
        PointToVoxel([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 8, 4, device)(torch.ones(5, 4, device=device))


@pytest.mark.parametrize("seed", seeds(20))
def test_hash_table(device, seed):
    random = Random(seed)
    key_type = random.choice([torch.int32, torch.int64])
    value_type = random.choice([torch.int32, torch.int64, torch.float32, torch.float64])
    limits = torch.iinfo(key_type)
    universe = [limits.min, limits.max - 1, *range(-20, 20), *(n << (limits.bits - 8) for n in range(1, 20))]
    table, expected = HashTable(device, key_type, value_type, max_size=512), {}

    def tensor(values, dtype):
        return scenes.relaid(torch.tensor(values, dtype=dtype, device=device), random)

    for _ in range(5):
        keys = random.sample(universe, random.choice([0, 1, 30]))
        values = [random.randint(-99, 99) for _ in keys]
        pairs = dict(zip(keys, values, strict=True))
        if random.random() < 0.7:
            table.insert(tensor(keys, key_type), tensor(values, value_type))
        else:
            missing = table.insert_exist_keys(tensor(keys, key_type), tensor(values, value_type))
            assert missing.bool().tolist() == [key not in expected for key in keys]
            pairs = {key: value for key, value in pairs.items() if key in expected}
        expected |= pairs
        table = random.choice(COPIES)(table)
        asked = [*universe, limits.max]
        found, missing = table.query(tensor(asked, key_type), tensor([7] * len(asked), value_type))
        assert missing.tolist() == [key not in expected for key in asked]
        assert found[~missing].tolist() == [expected[key] for key in asked if key in expected]
    if not value_type.is_floating_point:
        assert table.assign_arange_().item() == len(expected)
        keys, values, count = table.items()
        assert sorted(keys[:count].tolist()) == sorted(expected)
        assert sorted(values[:count].tolist()) == list(range(len(expected)))


def test_a_hash_table_refuses_other_types(device):
    table, keys = HashTable(device, torch.int32, torch.int32, 16), torch.arange(4, device=device)
    with pytest.raises(ValueError, match=r"keys are a vector of torch\.int32"):
        table.insert(keys)
    with pytest.raises(ValueError, match=r"values are a vector of torch\.int32"):
        table.insert(keys.int(), keys.float())


def greedy(overlaps, order, threshold):
    kept = []
    for box in order:
        if all(overlaps[box, other] < threshold for other in kept):
            kept.append(box)
    return kept


@pytest.mark.parametrize("seed", seeds(20))
def test_boxes(seed):
    shapely = pytest.importorskip("shapely")
    random = np.random.default_rng(seed)
    count, scale, dtype = (
        random.choice([0, 1, 12, 12]),
        random.choice([0.05, 1, 50]),
        (np.float32, float)[seed % 2],
    )
    unit = np.array([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j])[:: random.choice([1, -1])]
    sides, centres = random.uniform(0.5, 2, (2, count, 1)), random.normal(40, scale, (count, 1, 2))
    turned = (unit.real * sides[0] + 1j * unit.imag * sides[1]) * np.exp(
        1j * random.uniform(0, 7, (count, 1))
    )
    corners = (np.stack([turned.real, turned.imag], -1) * scale + centres).astype(dtype)
    upright = np.concatenate([corners.min(1), corners.max(1)], axis=1)
    order, everywhere = random.permutation(count), np.ones((count, count), dtype)

    def overlaps(shapes):
        shared = shapely.area(shapely.intersection(shapes[:, None].copy(), shapes))
        return shared, shared / (shapely.area(shapes)[:, None] + shapely.area(shapes) - shared)

    shared, iou = overlaps(shapely.polygons(corners.astype(float)))
    assert np.allclose(utils.rbbox_iou(corners, corners, everywhere, 0), iou, atol=1e-4)
    assert np.allclose(
        utils.rbbox_intersection(corners, corners, everywhere, 0), shared, atol=1e-4 * scale**2
    )
    assert np.allclose(utils.rbbox_iou_loss(corners, corners[order]), iou[np.arange(count), order], atol=1e-4)
    assert utils.rotate_non_max_suppression_cpu(corners, order, everywhere, 0.3) == greedy(iou, order, 0.3)
    upright_iou = overlaps(shapely.box(*upright.astype(float).T))[1]
    assert utils.non_max_suppression_cpu(upright, order, 0.3) == greedy(upright_iou, order, 0.3)
