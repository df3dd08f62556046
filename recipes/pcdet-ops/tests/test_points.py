import itertools

import pytest
import references
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import counts, lattice_points, on, seeds

import pcdet_ops as ops
from pcdet_ops.wrappers import pointnet2_stack


@pytest.mark.parametrize("side", [3, 24, 1024])
@pytest.mark.parametrize("size", [1, 37, 512, 700, 1025, 5000])
def test_farthest_points_and_their_ties(device, size, side):
    clouds, width = lattice_points(2, size, side=side), min(1024, 1 << size.bit_length() - 1)
    expected = [references.farthest_points(cloud, 300, width) for cloud in clouds]
    assert on(device, ops.farthest_point_sample, clouds, 300).tolist() == expected


@pytest.mark.parametrize("size", [300, 3000])
def test_sampling_does_not_depend_on_the_unit(device, size):
    cloud = torch.randn(1, size, 3)
    expected, huge = ops.farthest_point_sample(cloud, 50), cloud * 2.0**40
    assert torch.equal(on(device, ops.farthest_point_sample, huge, 50), expected)
    assert torch.equal(
        on(device, ops.stack_farthest_point_sample, huge[0], counts(size), counts(50), 50), expected[0]
    )


def test_openpcdets_sampling_takes_huge_distances_as_equal(device):
    line = torch.tensor([[[0.0, 0, 0], [2e5, 0, 0], [9e5, 0, 0]]])
    assert on(device, pointnet2_stack.farthest_point_sample, line, 2).tolist() == [[0, 2]]
    assert on(device, pointnet2_stack.farthest_point_sample, line[:, [0, 2, 1]], 2).tolist() == [[0, 2]]


def test_farthest_points_of_a_large_cloud(device):
    cloud = lattice_points(70_000, side=900) * torch.tensor([1, 1, 0])
    expected = references.farthest_points(cloud, 200, 1024)
    assert on(device, ops.farthest_point_sample, cloud[None], 200)[0].tolist() == expected


@pytest.mark.parametrize("clouds", [1, 3, 20, 200])
def test_sampling_does_not_depend_on_how_many_blocks_share_a_cloud(cuda, clouds):
    xyz = torch.randn(clouds, 9000, 3)
    assert torch.equal(on(cuda, ops.farthest_point_sample, xyz, 500), ops.farthest_point_sample(xyz, 500))


def test_stacked_sampling_writes_nothing_for_a_frame_that_asks_for_nothing(device):
    xyz = lattice_points(2100)
    expected = references.farthest_points(xyz[:1500], 90, 1024)
    expected += [1600 + i for i in references.farthest_points(xyz[1600:], 600, 1024)]
    sizes, samples = counts(1500, 100, 0, 500), counts(90, 0, 0, 600)
    assert on(device, ops.stack_farthest_point_sample, xyz, sizes, samples, 690).tolist() == expected


def test_a_frame_with_no_points_gives_no_samples(device):
    frames = torch.eye(3), counts(0, 3, 0), counts(2, 1, 1)
    assert on(device, ops.stack_farthest_point_sample, *frames, 4).tolist() == [-1, -1, 0, -1]
    assert on(device, pointnet2_stack.stack_farthest_point_sample, *frames).tolist() == [0, 0, 0, 3]


@pytest.mark.parametrize("size", [100, 3000])
def test_sampling_passes_over_points_that_are_not_finite(device, size):
    cloud = torch.randn(1, size, 3)
    cloud[0, 5, 0], cloud[0, 9, 2] = torch.nan, -torch.inf
    picks = on(device, ops.farthest_point_sample, cloud, size - 2)[0].tolist()
    assert sorted(picks) == sorted(set(range(size)) - {5, 9})


@given(
    seed=seeds,
    sizes=st.lists(st.tuples(st.sampled_from([0, 5, 300, 9000]), st.integers(0, 40)), min_size=1, max_size=3),
    radius=st.sampled_from([0, 0.125, 0.5, 1.25, 100]),
    slots=st.sampled_from([1, 16, 70]),
    shift=st.sampled_from([0, 500_000]),
)
def test_stack_ball_query(device, seed, sizes, radius, slots, shift):
    torch.manual_seed(seed)
    points, queries = ([lattice_points(size[i], side=32) + shift for size in sizes] for i in (0, 1))
    expected = [references.ball_query(*frame, radius, slots) for frame in zip(points, queries, strict=True)]
    stacks = torch.cat(points), counts(*map(len, points)), torch.cat(queries), counts(*map(len, queries))
    assert on(device, ops.stack_ball_query, *stacks, radius, slots).tolist() == [*itertools.chain(*expected)]


@pytest.mark.parametrize("size", [60, 1001])
def test_ball_query(device, size):
    points, queries = lattice_points(3, size), lattice_points(3, 33)
    expected = [references.ball_query(*frame, 1.0, 8) for frame in zip(points, queries, strict=True)]
    assert on(device, ops.ball_query, points, queries, 1.0, 8).tolist() == expected


@given(seed=seeds, size=st.sampled_from([3, 100, 2048, 4500]), side=st.sampled_from([2, 16, 256]))
def test_three_nn_prefers_the_lower_index(device, seed, size, side):
    torch.manual_seed(seed)
    points, queries = lattice_points(2, size, side=side), lattice_points(2, 150, side=2 * side)
    distances, indices = on(device, ops.three_nn, points, queries)
    for frame in range(2):
        squares, order = references.squared_distances(queries[frame], points[frame]).sort(dim=1, stable=True)
        assert torch.equal(indices[frame].long(), order[:, :3])
        torch.testing.assert_close(distances[frame], squares[:, :3].sqrt())


def test_stack_three_nn_with_too_few_points(device):
    xyz = torch.tensor([[0.0, 0, 0], [3, 0, 0], [2, 0, 0]])
    distances, indices = on(device, ops.stack_three_nn, xyz, counts(1, 2), torch.zeros(2, 3), counts(1, 1))
    assert distances.tolist() == [[0, torch.inf, torch.inf], [2, 3, torch.inf]]
    assert indices.tolist() == [[0, 0, 0], [2, 1, 1]]


def test_a_frame_with_no_points_interpolates_to_zero(device):
    frames = torch.ones(3, 3), counts(0, 3, 0), torch.zeros(3, 3), counts(1, 1, 1)
    _, indices = on(device, ops.stack_three_nn, *frames)
    assert indices.tolist() == [[-1] * 3, [0, 1, 2], [-1] * 3]
    ones = torch.ones(3, 3)
    assert on(device, ops.stack_three_interpolate, ones, indices, ones)[:, 0].tolist() == [0, 3, 0]
    _, openpcdets = on(device, pointnet2_stack.three_nn, *frames[2:], *frames[:2])
    assert openpcdets.tolist() == [[0] * 3, [0, 1, 2], [3] * 3]


@pytest.mark.parametrize("scale", [2.0**-60, 1, 2.0**55])
def test_searches_among_outliers_at_any_scale(device, scale):
    points, queries = lattice_points(1500) * scale, lattice_points(60) * scale
    points[::50, 0], points[1::50, 1], points[2::50, 2], points[3::50, 0] = torch.nan, torch.inf, 3e38, -3e38
    expected = references.ball_query(points, queries, scale, 8)
    assert on(device, ops.ball_query, points[None], queries[None], scale, 8)[0].tolist() == expected
    order = references.squared_distances(queries, points).sort(dim=1, stable=True).indices
    assert on(device, ops.three_nn, points[None], queries[None])[1][0].tolist() == order[:, :3].tolist()


@pytest.mark.parametrize("reach", [(0, 0, 0), (1, 3, 2), (2, 0, 9), (10**9, 10**9, 10**9)])
def test_voxel_query(device, reach):
    xyz, centres = lattice_points(200, side=16), lattice_points(50, side=16)
    table = torch.randint(-400, 200, (2, 4, 7, 6))
    coords = torch.cat([torch.randint(2, (50, 1)), torch.randint(-2, 9, (50, 3))], 1)
    expected = []
    for centre, (frame, *cell) in zip(centres, coords.tolist(), strict=True):
        window = [slice(max(c - r, 0), max(c + r + 1, 0)) for c, r in zip(cell, reach, strict=True)]
        rows = table[frame][tuple(window)].flatten()
        rows = rows[rows >= 0]
        expected.append(
            references.padded(rows[references.neighbours(xyz[rows], centre, 1, True)].tolist(), 5)
        )
    assert on(device, ops.voxel_query, xyz, table, centres, coords, reach, 1.0, 5).tolist() == expected


@given(groups=st.lists(st.sampled_from([0, 1, 7, 2**40, 2**63 - 1]) | st.integers(0, 500), max_size=400))
def test_each_group_is_numbered_from_zero(device, groups):
    ids = torch.tensor(groups, dtype=torch.int64)
    numbers = on(device, ops.ingroup_indices, ids)
    for group in set(groups):
        assert sorted(numbers[ids == group].tolist()) == list(range(groups.count(group)))
