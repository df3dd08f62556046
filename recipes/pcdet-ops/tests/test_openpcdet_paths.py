"""The start-up hook, and the modules that it serves."""

import pickle
import subprocess
import sys

import pytest
import references
import torch
from scenes import counts, example, lattice_points, on, random_boxes, to

import pcdet_ops as ops
from pcdet_ops.compat import pointnet2_batch_cuda, roiaware_pool3d_cuda
from pcdet_ops.wrappers import (
    bev_pool,
    iou3d_nms,
    pointnet2_batch,
    pointnet2_stack,
    roiaware_pool3d,
    roipoint_pool3d,
    voxel_query,
)


def python(code, folder):
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    return result.stdout.strip() or result.stderr.splitlines()[-1]


def test_start_up_imports_no_torch(tmp_path):
    code = "import sys, pcdet.ops; print([m for m in ('torch', 'pcdet_ops') if m in sys.modules])"
    assert python(code, tmp_path) == "[]"


def test_every_path_is_served(tmp_path):
    code = """
import importlib, sys, _pcdet_ops_hook
for theirs, ours in _pcdet_ops_hook.MODULES.items():
    assert importlib.import_module("pcdet.ops." + theirs) is sys.modules["pcdet_ops." + ours]
from pcdet.ops.bev_pool import bev_pool, bev_pool_ext
from pcdet.ops.iou3d_nms import iou3d_nms_utils
print(callable(bev_pool), iou3d_nms_utils.nms_gpu.__name__)
"""
    assert python(code, tmp_path) == "True nms_gpu"


def test_the_rest_of_openpcdet_is_missing(tmp_path):
    assert python("import pcdet.models", tmp_path).startswith(
        "ModuleNotFoundError: No module named 'pcdet.models'"
    )


EDITABLE = """
import sys, importlib.machinery as machinery
class Finder:
    def find_spec(self, name, path=None, target=None):
        return machinery.PathFinder.find_spec(name, ["checkout"]) if name == "pcdet" else None
sys.meta_path.append(Finder())
"""


@pytest.mark.parametrize("install", ["import sys; sys.path.append('checkout')\n", EDITABLE])
def test_a_users_own_package_is_never_shadowed(tmp_path, install):
    (tmp_path / "checkout/pcdet").mkdir(parents=True)
    (tmp_path / "checkout/pcdet/__init__.py").write_text("owner = 'user'")
    assert python(install + "import pcdet; print(pcdet.owner)", tmp_path) == "user"
    assert "No module named 'pcdet.ops'" in python(install + "import pcdet.ops", tmp_path)


def test_cpu_functions_run_in_forked_workers(device):
    boxes, points = random_boxes(20), torch.randn(500, 3)
    on(device, ops.boxes_iou_bev, boxes, boxes)  # the parent has used its device

    def sample(_):
        return iou3d_nms.boxes_bev_iou_cpu(boxes, boxes), roiaware_pool3d.points_in_boxes_cpu(points, boxes)

    loader = torch.utils.data.DataLoader(
        [0, 1], num_workers=1, collate_fn=sample, multiprocessing_context="fork"
    )
    torch.testing.assert_close(list(loader), [sample(0)] * 2)


def test_a_model_that_holds_an_operator_can_be_pickled():
    operators = [ops.group, pointnet2_batch.grouping_operation, pointnet2_stack.farthest_point_sample]
    assert pickle.loads(pickle.dumps(operators)) == operators


def test_numpy_in_numpy_out():
    boxes = random_boxes(4).double().numpy()[::-1]
    assert iou3d_nms.boxes_bev_iou_cpu(boxes, boxes).diagonal() == pytest.approx(1)
    assert roiaware_pool3d.points_in_boxes_cpu(boxes[:, :3], boxes).diagonal().tolist() == [1] * 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_narrow_gradient_is_summed_in_float32(device, dtype):
    grad, indices = torch.ones(1, 1, 4096, dtype=dtype), torch.zeros(1, 4096, dtype=torch.int32)
    for out in to(device, torch.zeros(1, 1, 2, dtype=dtype), torch.zeros(1, 1, 2)):
        pointnet2_batch_cuda.gather_points_grad_wrapper(1, 1, 2, 4096, *to(device, grad, indices), out)
        assert out.tolist() == [[[4096, 0]]]


def test_the_compiled_functions_leave_unwritten_outputs_alone(device):
    out = torch.full((1, 2), 7, dtype=torch.int32, device=device)
    boxes, points = torch.tensor([[[0.0, 0, 0, 1, 1, 1, 0]]]), torch.tensor([[[0.0, 0, 0], [5, 0, 0]]])
    assert roiaware_pool3d_cuda.points_in_boxes_gpu(*to(device, boxes, points), out) == 1
    assert out.tolist() == [[0, 7]]


def test_nms_looks_at_the_best_boxes_only(device):
    boxes = torch.tensor([[9.0 * i, 0, 0, 1, 1, 1, 0] for i in range(4)])
    kept, nothing = iou3d_nms.nms_gpu(
        *to(device, boxes, torch.tensor([0.1, 0.9, 0.3, 0.5])), 0.5, 3, unused=1
    )
    assert (kept.tolist(), nothing) == ([1, 3, 2], None)


def test_roi_pools(device):
    xyz, features = (
        torch.tensor([[0.0, 0, 0], [0.1, 0, 0], [0.2, 0, 0], [0.9, 0, 0]]),
        torch.arange(4.0)[:, None],
    )
    box = torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]])
    assert on(device, roiaware_pool3d.RoIAwarePool3d(1, 3), box, xyz, features, "avg").item() == 0.5
    pooled, empty = on(device, roipoint_pool3d.RoIPointPool3d(5), xyz[None], features[None], box[None])
    assert (pooled[0, 0, :, 3].tolist(), empty.tolist()) == ([0, 1, 2, 3, 0], [[0]])


def test_query_and_group(device):
    xyz, features = torch.tensor([[1.0, 0, 0], [5, 0, 0]]), torch.tensor([[10.0], [20]])
    centres = torch.tensor([[4.5, 0, 0], [50, 0, 0]])
    batched = on(device, pointnet2_batch.QueryAndGroup(1.0, 1), xyz[None], centres[None], features.T[None])
    assert batched[0, :, :, 0].T.tolist() == [[0.5, 0, 0, 20], [-49, 0, 0, 10]]
    stacked, indices = on(
        device, pointnet2_stack.QueryAndGroup(1.0, 1), xyz, counts(2), centres, counts(2), features
    )
    assert (stacked[..., 0].tolist(), indices.tolist()) == ([[0.5, 0, 0, 20], [0, 0, 0, 0]], [[1], [0]])
    assert pointnet2_batch.GroupAll()(xyz[None], None, features.T[None]).shape == (1, 4, 1, 2)


def test_voxel_grouping(device):
    xyz, table = torch.tensor([[0.0, 0, 0], [9, 0, 0], [1, 0, 0]]), counts(-1, 2).view(2, 1, 1, 1)
    coords = torch.tensor([[0, 0, 0, 0], [1, 0, 0, 0]])
    arguments = coords, xyz, counts(1, 2), torch.zeros(2, 3), counts(1, 1), xyz[:, :1] + 1, table
    features, _, empty = on(device, voxel_query.VoxelQueryAndGrouping([1, 1, 1], 2.0, 1), *arguments)
    assert (features.flatten().tolist(), empty.tolist()) == ([1, 2], [True, False])


def test_stacked_sampling_takes_one_number_for_all_frames(device):
    xyz, sizes, samples, total = example("stack_farthest_point_sample")
    found = on(device, pointnet2_stack.stack_farthest_point_sample, xyz, sizes, total // 2)
    assert torch.equal(found, ops.stack_farthest_point_sample(xyz, sizes, samples, total))


def test_bev_pool_sorts_its_rows(device):
    features, coords = torch.randn(300, 4), torch.stack([torch.randint(n, (300,)) for n in (5, 4, 3, 2)], 1)
    h, w, d, b = coords.T
    expected = torch.zeros(2, 3, 5, 4, 4).index_put_((b, d, h, w), features, accumulate=True)
    torch.testing.assert_close(
        on(device, bev_pool.bev_pool, features, coords, 2, 3, 5, 4), expected.movedim(4, 1)
    )


@pytest.mark.parametrize(("limit", "ball"), [(-1, 0), (-1, 1), (7, 1)])
def test_three_nn_among_listed_neighbours(device, limit, ball):
    xyz, queries = lattice_points(4000, side=32), lattice_points(12, side=64)
    centres = queries[:, None] + lattice_points(12, 40, side=8)
    arguments = xyz, counts(4000), queries, centres, counts(12), 0.75, limit, ball, 1, 40, 2.0
    distances, indices, _ = on(device, pointnet2_stack.three_nn_for_vector_pool_by_two_step, *arguments)
    for m, query in enumerate(queries):
        listed = torch.tensor(references.neighbours(xyz, query, 1.5, ball)[: limit if limit > 0 else 1000])
        if len(listed) == 0:
            assert (indices[m] == -1).all() and distances[m].isinf().all()
            continue
        order = references.squared_distances(centres[m], xyz[listed]).sort(dim=1, stable=True).indices
        assert torch.equal(
            indices[m].long(), listed[torch.cat([order, order[:, :1], order[:, :1]], 1)[:, :3]]
        )


@pytest.mark.parametrize(("limit", "ball", "first_only"), [(-1, 0, 0), (40, 1, 0), (-1, 0, 1), (3, 1, 1)])
def test_vector_pool(device, limit, ball, first_only):
    xyz, queries = lattice_points(1500, side=32), lattice_points(9, side=48)
    features = torch.randn(1500, 6, requires_grad=True)
    arguments = (
        xyz,
        counts(1500),
        features,
        queries,
        counts(9),
        2,
        4,
        1,
        1.0,
        3,
        True,
        1,
        limit,
        ball,
        first_only,
    )
    means, offsets, _, found_counts = on(device, pointnet2_stack.vector_pool_with_voxel_query_op, *arguments)

    members = torch.zeros(9, 8, 1500)
    for m, query in enumerate(queries):
        for point in references.neighbours(xyz, query, 1.0, ball):
            x, y, z = ((xyz[point] - query + 1) / 2 * torch.tensor([2, 4, 1])).long().tolist()
            cell = min(x * 4 + y + z, 7)
            if members[m].sum() != limit and not (first_only and members[m, cell].any()):
                members[m, cell, point] = 1
    shares = members / members.sum(2, keepdim=True).clamp(min=1)
    folded = features[:, 3:] if first_only else features[:, :3] + features[:, 3:]
    assert torch.equal(found_counts, members.sum(2).int())
    torch.testing.assert_close(means, (shares @ folded).flatten(1))
    torch.testing.assert_close(
        offsets, (shares @ xyz - shares.sum(2, keepdim=True) * queries[:, None]).flatten(1)
    )

    grad = torch.randn(9, 8, 3)
    means.backward(grad.flatten(1))
    torch.testing.assert_close(features.grad, torch.einsum("mgp,mge->pe", shares, grad).repeat(1, 2))
