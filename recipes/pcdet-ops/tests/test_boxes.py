import math

import pytest
import references
import torch
from hypothesis import given
from hypothesis import strategies as st
from scenes import on, random_boxes, seeds

import pcdet_ops as ops
from pcdet_ops.compat import iou3d_nms_cuda, roiaware_pool3d_cuda
from pcdet_ops.wrappers import iou3d_nms


def exact_measures(a, b):
    """The shared area, the IoU from above and the IoU of the volumes of two boxes, by shapely."""
    shapely = pytest.importorskip("shapely")

    def polygon(x, y, z, dx, dy, dz, heading):
        upright = shapely.box(-dx / 2, -dy / 2, dx / 2, dy / 2)
        turned = shapely.affinity.rotate(upright, heading, origin=(0, 0), use_radians=True)
        return shapely.affinity.translate(turned, x - a[0], y - a[1])

    p, q = polygon(*a), polygon(*b)
    area, heights, rise = p.intersection(q).area, (abs(a[5]), abs(b[5])), abs(a[2] - b[2])
    volume = area * max(0, min(*heights, sum(heights) / 2 - rise))
    return (
        area,
        area / (p.area + q.area - area),
        volume / (p.area * heights[0] + q.area * heights[1] - volume),
    )


def assert_exact(device, a, b):
    expected = torch.tensor(
        [[exact_measures(p, q) for q in b.tolist()] for p in a.tolist()], dtype=torch.float64
    )
    areas, ious, ious_3d = expected.unbind(2)
    for operator, wanted in ((ops.boxes_iou_bev, ious), (ops.boxes_iou3d, ious_3d)):
        found = on(device, operator, a, b)
        torch.testing.assert_close(found, wanted.float(), atol=1e-9, rtol=1e-6)
        assert ((found >= 0) & (found <= 1)).all()
    found = on(device, ops.boxes_overlap_bev, a, b)
    torch.testing.assert_close(found, areas.float(), atol=1e-9 * areas.max().item(), rtol=1e-6)
    assert not found[areas == 0].any()


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 0.01, 1, 1e4, 1e18])
@given(seed=seeds, shift=st.sampled_from([0, 70, 1e5]), width=st.sampled_from([1, 1e-4]))
def test_overlap_matches_shapely_at_any_scale(device, scale, seed, shift, width):
    torch.manual_seed(seed)
    boxes = random_boxes(12)
    boxes[:, :3] += shift
    boxes[:, 3:6] *= torch.randn(12, 3).sign() * torch.tensor([1, width, 1])
    boxes[:, :6] *= scale
    assert_exact(device, boxes[:5], boxes[5:])


@given(seed=seeds, nudge=st.sampled_from([1e-7, 1e-5, 1e-3]))
def test_boxes_that_nearly_coincide(device, seed, nudge):
    torch.manual_seed(seed)
    boxes = random_boxes(1) + nudge * torch.randn(8, 7) * (torch.rand(8, 7) < 0.5)
    boxes[:, 6] += torch.randint(2, (8,)) * math.pi
    assert_exact(device, boxes[:4], boxes[4:] + nudge)


def test_boxes_that_share_edges_and_corners(device):
    boxes = torch.cat(
        [torch.randint(-2, 3, (30, 3)) / 2, torch.randint(1, 4, (30, 3)), torch.zeros(30, 1)], 1
    )
    assert_exact(device, boxes, boxes)


def test_a_speck_in_a_huge_box(device):
    boxes = torch.tensor([[3.0, 1, 0, 1e-9, 1e-9, 1, 0.3], [0, 0, 0, 1e9, 1e9, 1, 2]])
    areas = on(device, ops.paired_boxes_overlap_bev, boxes, boxes.flip(0))
    torch.testing.assert_close(areas, torch.full((2,), 1e-18), atol=0, rtol=1e-6)


def test_float64_boxes_keep_their_precision_in_map_coordinates(device):
    boxes = random_boxes(12).double() + torch.tensor([4.5e5, 5.4e6, 0, 0, 0, 0, 0])
    assert_exact(device, boxes[:5], boxes[5:])


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_box_that_is_not_finite_overlaps_nothing(device, value):
    box = torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]])
    spoiled = box.repeat(7, 1).fill_diagonal_(value)
    assert not on(device, ops.boxes_iou3d, spoiled, torch.cat([box, spoiled])).any()
    assert on(device, ops.boxes_iou_bev, box, spoiled).tolist() == [[0, 0, 1, 0, 0, 1, 0]]


def test_only_openpcdets_names_count_a_corner_within_a_centimetre_as_inside(device):
    boxes = torch.tensor([[0.0, 0, 0, 0.05, 0.05, 1, 0], [0.008, 0, 0, 0.05, 0.05, 1, 0]], device=device)
    a, b, scores, compiled = boxes[:1], boxes[1:], boxes.new_ones(2), boxes.new_zeros(1, 1)
    assert ops.boxes_iou_bev(a, b).item() == pytest.approx(42 / 58)
    assert ops.nms(boxes, scores, 0.8).tolist() == [0, 1]

    iou3d_nms_cuda.boxes_iou_bev_gpu(a, b, compiled)
    wrapped = iou3d_nms.boxes_iou_bev, iou3d_nms.boxes_iou3d_gpu, iou3d_nms.boxes_aligned_iou3d_gpu
    for iou in (compiled, iou3d_nms.boxes_bev_iou_cpu(a.cpu(), b.cpu()), *(f(a, b) for f in wrapped)):
        assert iou.item() == pytest.approx(58 / 42, rel=1e-5)
    assert iou3d_nms.nms_gpu(boxes, scores, 0.8)[0].tolist() == [0]
    assert iou3d_nms_cuda.nms_gpu(boxes, torch.zeros(2, dtype=torch.int64), 0.8) == 1


def test_openpcdets_iou_is_near_the_exact_one_for_boxes_of_everyday_size(device):
    a, b = random_boxes(100), random_boxes(100)
    errors = (on(device, iou3d_nms.boxes_iou_bev, a, b) - ops.boxes_iou_bev(a, b)).abs()
    assert errors.max() < 0.03 and errors.quantile(0.95) < 1e-6


def test_identical_and_empty_boxes(device):
    boxes = random_boxes(200)
    assert (on(device, ops.paired_boxes_iou3d, boxes, boxes) == 1).all()
    assert not on(device, ops.boxes_iou_bev, boxes, torch.zeros(1, 7)).any()


def test_iou3d_counts_the_shared_height(device):
    a, b = torch.tensor([[0.0, 0, 0, 4, 2, 2, 0]]), torch.tensor([[0.0, 0, 1, 4, 2, 2, math.pi / 2]])
    assert on(device, ops.boxes_iou3d, a, b).item() == pytest.approx(4 / 28)


def test_a_tall_matrix_agrees_with_its_pairs(device):
    a, b = random_boxes(4200, spread=40), random_boxes(70, spread=40)
    pairs = on(device, ops.paired_boxes_overlap_bev, a.repeat_interleave(70, 0), b.repeat(4200, 1))
    assert torch.equal(on(device, ops.boxes_overlap_bev, a, b).flatten(), pairs)


@given(
    seed=seeds,
    count=st.integers(1, 700) | st.just(1100),
    scale=st.sampled_from([1e-4, 1, 1e6]),
    spread=st.sampled_from([0.5, 6, 40]),
    threshold=st.sampled_from([-1, 0, 0.125, 0.5, 0.75, 1.5]),
)
def test_nms_is_greedy(device, seed, count, scale, spread, threshold):
    torch.manual_seed(seed)
    boxes, scores = random_boxes(count, spread), torch.randint(50, (count,)).float()
    boxes[:, :6] *= scale
    boxes[::7, 3] *= -1
    order = scores.sort(descending=True, stable=True).indices
    expected = order[references.greedy_nms(ops.boxes_iou_bev(boxes[order], boxes[order]), threshold)]
    assert torch.equal(on(device, ops.nms, boxes, scores, threshold), expected)
    assert torch.equal(on(device, ops.nms_mask, boxes, scores, threshold).nonzero()[:, 0], expected.sort()[0])


@pytest.mark.parametrize("threshold", [0.1, 0.7])
def test_openpcdets_nms_is_greedy_by_its_own_iou(device, threshold):
    boxes = random_boxes(700)
    expected = references.greedy_nms(iou3d_nms.boxes_iou_bev(boxes, boxes), threshold)
    assert (
        iou3d_nms.nms_gpu(boxes.to(device), torch.ones(700, device=device), threshold)[0].tolist() == expected
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32])
@pytest.mark.parametrize("function", [iou3d_nms_cuda.nms_gpu, iou3d_nms_cuda.nms_normal_gpu])
def test_a_suppressed_box_suppresses_nothing(device, function, dtype):
    chain = torch.tensor([[x / 2, 0, 0, 2, 1, 1, 0] for x in range(1501)], device=device)
    keep = torch.empty(len(chain), dtype=dtype)
    assert keep[: function(chain, keep, 0.5)].tolist() == list(range(0, 1501, 2))


def test_upright_nms_ignores_headings(device):
    cross = torch.tensor([[0.0, 0, 0, 4, 1, 1, 0], [0.0, 0, 0, 4, 1, 1, math.pi / 2]])
    assert on(device, ops.nms, cross, torch.ones(2), 0.5).tolist() == [0, 1]
    assert on(device, ops.nms, cross, torch.ones(2), 0.5, False).tolist() == [0]


@given(seed=seeds, count=st.integers(1, 300), spread=st.sampled_from([5, 60]))
def test_points_in_boxes(device, seed, count, spread):
    torch.manual_seed(seed)
    boxes, points = (
        random_boxes(count, spread),
        (torch.rand(600, 3) - 0.5) * torch.tensor([spread, spread, 3]),
    )
    inside = torch.stack([references.inside(points, box) for box in boxes])
    expected = torch.where(inside.any(0), inside.int().argmax(0), -1)
    assert on(device, ops.points_in_boxes, points, boxes).tolist() == expected.tolist()

    table = torch.zeros(count, 600, dtype=torch.int32)
    roiaware_pool3d_cuda.points_in_boxes_cpu(boxes, points, table)
    assert torch.equal(table.bool(), torch.stack([references.inside(points, box, 1e-2) for box in boxes]))
