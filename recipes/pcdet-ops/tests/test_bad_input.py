"""Wrong input raises; input that is merely strange stays within its tensors."""

import subprocess
import sys

import pytest
import torch
from scenes import DIFFERENTIABLE, OPERATORS, counts, example, first, on, random_boxes, to

import pcdet_ops as ops
from pcdet_ops.compat import iou3d_nms_cuda, pointnet2_batch_cuda, pointnet2_stack_cuda
from pcdet_ops.wrappers import pointnet2_batch, pointnet2_stack


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (torch.Tensor.double, TypeError, "must be torch.float32, not torch.float64"),
        (torch.Tensor.half, TypeError, "must be torch.float32, not torch.float16"),
        (torch.Tensor.tolist, TypeError, "must be a tensor, not list"),
        (lambda b: b[:, :5].clone(), ValueError, r"must have shape \[3, 7\], not \[3, 5\]"),
        (lambda b: b[None], ValueError, r"must have shape \[\*, 7\], not \[1, 3, 7\]"),
        (lambda b: b.T.contiguous().T, ValueError, "must be contiguous"),
        (lambda b: b.to("meta"), ValueError, "(holds no data|is on the CPU)"),
    ],
)
def test_a_wrong_tensor_is_named(device, spoil, error, message):
    boxes, out = to(device, random_boxes(3), torch.zeros(3, 3))
    with pytest.raises(error, match=r"`b` \(argument 2\) " + message):
        iou3d_nms_cuda.boxes_iou_bev_gpu(boxes, spoil(boxes), out)


@pytest.mark.parametrize(
    ("sizes", "error", "message"),
    [
        ((1, 2, 9, 3), ValueError, r"`features` .* shape \[1, 2, 9\]"),
        ((1, 2, -5, 3), ValueError, "`N` .* between 0 and"),
        ((1, 2, 2**40, 3), ValueError, "32 bits"),
        ((1, 2.0, 5, 3), TypeError, "must be an integer, not float"),
        ((1, 2, 5), TypeError, "takes 7 arguments, not 6"),
    ],
)
def test_sizes_must_match_the_tensors(sizes, error, message):
    tensors = torch.zeros(1, 2, 5), torch.zeros(1, 3, dtype=torch.int32), torch.zeros(1, 2, 3)
    with pytest.raises(error, match=message):
        pointnet2_batch_cuda.gather_points_wrapper(*sizes, *tensors)


def test_devices_must_match(cuda):
    boxes, out = random_boxes(3), torch.zeros(3, 3)
    with pytest.raises(ValueError, match="is on the CPU, but the tensors before it are on cuda:0"):
        iou3d_nms_cuda.boxes_iou_bev_gpu(boxes.to(cuda), boxes, out)
    with pytest.raises(ValueError, match="must be on the CPU"):
        iou3d_nms_cuda.boxes_iou_bev_cpu(*to(cuda, boxes, boxes, out))


def run_both_ways(name, device, arguments, operator=None):
    arguments = to(device, *arguments)
    leaves = [arguments[position].requires_grad_() for position in DIFFERENTIABLE.get(name, [])]
    result = (operator or getattr(ops, name))(*arguments)
    grads = torch.autograd.grad(first(result), leaves, torch.ones_like(first(result))) if leaves else ()
    return to("cpu", *(result if isinstance(result, tuple) else [result]), *grads)


@pytest.mark.parametrize("sizes", [{"n": 0}, {"m": 0}, {"c": 0}, {"n": 1, "m": 1, "c": 1}], ids=str)
@pytest.mark.parametrize("name", OPERATORS)
def test_empty_and_tiny_inputs(device, name, sizes):
    arguments = example(name, **sizes)
    results = run_both_ways(name, device, arguments)
    if name != "nms":
        assert results[0].shape == first(getattr(ops, name)(*to("meta", *arguments))).shape
    assert not any(result.isnan().any() for result in results)


def sprinkle(tensor, values):
    choices = torch.tensor(values, dtype=tensor.dtype)[torch.randint(len(values), tensor.shape)]
    return torch.where(torch.rand(tensor.shape) < 0.05, choices, tensor)


def spoil_floats(spoil):
    return lambda a: spoil(a) if torch.is_tensor(a) and a.is_floating_point() else a


def wild_indices(argument):
    if not torch.is_tensor(argument) or argument.dtype != torch.int32:
        return argument
    if argument.shape == (2,):
        return counts(-7, 2**31 - 1)
    return sprinkle(argument, [-1, -(2**31), 2**31 - 1, 10**6])


STRANGE = {
    "all equal": spoil_floats(torch.ones_like),
    "outliers": spoil_floats(lambda a: sprinkle(a, [1e30, -3e38, 1e-40])),
    "not finite": spoil_floats(lambda a: sprinkle(a, [torch.nan, torch.inf, -torch.inf])),
    "huge radius": lambda a: 1e30 if isinstance(a, float) else a,
    "NaN radius": lambda a: torch.nan if isinstance(a, float) else a,
    "wild indices": wild_indices,
}


@pytest.mark.parametrize("kind", STRANGE)
@pytest.mark.parametrize("name", OPERATORS)
def test_strange_input_gives_a_repeatable_answer(device, name, kind):
    """On a GPU the answer must be the CPU's. On the CPU, the two runs at least use different memory."""
    arguments = [STRANGE[kind](argument) for argument in example(name, n=1500, m=150)]
    copies = [a.clone() if torch.is_tensor(a) else a for a in arguments]
    operator = getattr(ops, name)
    if kind == "wild indices":  # as under OpenPCDet's names
        operator = getattr(operator, "unchecked", operator)
    found = run_both_ways(name, device, arguments, operator)
    expected = run_both_ways(name, "cpu", copies, operator)
    if name == "bev_pool" and kind == "wild indices":  # runs overlap, and either may win
        assert found[0].shape == expected[0].shape
    else:
        torch.testing.assert_close(found[0], expected[0], equal_nan=True)


@pytest.mark.parametrize("kind", STRANGE)
def test_vector_pooling_of_strange_input(device, kind):
    xyz, sizes, queries, query_sizes, distance = map(STRANGE[kind], example("stack_ball_query", n=1500)[:5])
    features, centres = torch.randn(len(xyz), 4), queries[:, None] + torch.randn(8, 3)

    def results(device):
        pooling = xyz, sizes, features, queries, query_sizes, 2, 2, 2, distance, 2, True
        search = xyz, sizes, queries, centres, query_sizes, distance, -1, 0, 1, 8, 1.0
        return (
            on(device, pointnet2_stack.vector_pool_with_voxel_query_op, *pooling),
            on(device, pointnet2_stack.three_nn_for_vector_pool_by_two_step, *search),
        )

    torch.testing.assert_close(results(device), results("cpu"), equal_nan=True)


def test_the_index_of_an_empty_ball_reads_zero(device):
    features = torch.ones(1, 1, 3, device=device, requires_grad=True)
    result = ops.gather(features, torch.tensor([[-1, 1]], device=device))
    result.sum().backward()
    assert (result.tolist(), features.grad.tolist()) == ([[[0, 1]]], [[[0, 1, 0]]])


def test_under_openpcdets_names_an_index_out_of_range_reads_zero(device):
    features = torch.ones(1, 1, 3, device=device, requires_grad=True)
    result = pointnet2_batch.gather_operation(features, torch.tensor([[-2, 1, 3, 2**32]], device=device))
    result.sum().backward()
    assert (result.tolist(), features.grad.tolist()) == ([[[0, 1, 0, 0]]], [[[0, 1, 0]]])


# The operator, one of its arguments, a value for that argument's last element, and the message.
OUT_OF_RANGE = [
    ("gather", 1, 300, "index 300 is out of range for an axis of size 300"),
    ("gather", 1, 2**32, "out of range"),
    ("group", 1, -2, "index -2 is out of range"),
    ("three_interpolate", 1, 300, "index 300 is out of range"),
    ("stack_three_interpolate", 1, 600, "index 600 is out of range"),
    ("stack_group", 2, 450, "index 450 in row 79 is out of range for its frame of 450 points"),
    ("voxel_query", 1, 600, "index 600 is out of range"),
    ("bev_pool", 1, None, "row 598 of `coords` is out of range for the grid"),
    ("bev_pool", 2, 3, "a run of 3 rows from row 598 is out of range for 600 rows"),
    ("bev_pool", 3, -1, "from row -1 is out of range"),
    ("stack_group", 1, 451, "counts add up to 601, but there are 600 rows"),
    ("stack_ball_query", 3, 39, "counts add up to 79, but there are 80 rows"),
    ("stack_three_nn", 1, -1, "frame 1 has the negative count -1"),
    ("stack_farthest_point_sample", 2, 41, "counts add up to 81"),
]


def spoiled_example(name, position, value):
    arguments = list(example(name))
    arguments[position] = spoiled = arguments[position].long().contiguous()
    if value is None:  # only the first row of a run is read
        spoiled[-2, 1] = 1
    else:
        spoiled.view(-1)[-1] = value
    return arguments


@pytest.mark.parametrize(("name", "position", "value", "message"), OUT_OF_RANGE)
def test_an_index_or_count_out_of_range_raises(name, position, value, message):
    with pytest.raises(ValueError if "count" in message else IndexError, match=message):
        getattr(ops, name)(*spoiled_example(name, position, value))


def test_a_voxel_query_in_no_frame_raises():
    arguments = example("voxel_query")
    arguments[3][5, 0] = 2
    with pytest.raises(IndexError, match="index 2 is out of range for an axis of size 2"):
        ops.voxel_query(*arguments)


ON_A_GPU = """
import sys, torch, pcdet_ops
arguments = [a.cuda() if torch.is_tensor(a) else a for a in torch.load(sys.argv[2])]
getattr(pcdet_ops, sys.argv[1])(*arguments)
torch.cuda.synchronize()
"""


@pytest.mark.parametrize(("name", "position", "value", "message"), [OUT_OF_RANGE[i] for i in (0, 5, 8, 11)])
def test_on_a_gpu_it_is_a_device_side_assert(cuda, tmp_path, name, position, value, message):
    """One case for each kernel. The assert ends the CUDA context, so each needs a process."""
    torch.save(spoiled_example(name, position, value), tmp_path / "arguments.pt")
    command = [sys.executable, "-c", ON_A_GPU, name, tmp_path / "arguments.pt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "device-side assert" in result.stderr and result.stdout.count(message) == 1


def test_lists_that_point_outside_are_cut(device):
    xyz, indices = torch.eye(3), torch.zeros(3, 1, 3, dtype=torch.int32)
    lists, spans = counts(1, -4, 99), counts(0, 2**31 - 1, -1, 2, 3, 1).view(3, 2)
    arguments = to(device, xyz, xyz, xyz.view(3, 1, 3), indices, torch.zeros(3, 1, 3), lists, spans)
    pointnet2_stack_cuda.query_three_nn_by_stacked_local_idxs_wrapper_stack(*arguments, 3, 1)
    assert arguments[3][:, 0].tolist() == [[1, 1, 1], [-1, -1, -1], [-1, -1, -1]]


def test_offsets_beyond_32_bits(cuda):
    if torch.cuda.mem_get_info()[0] < 24 << 30:
        pytest.skip("needs 24 GiB of free GPU memory")
    m, c, k = 2**21 + 8, 64, 16
    features = torch.randn(5, c, device=cuda, requires_grad=True)
    indices = torch.zeros(m, k, dtype=torch.int32, device=cuda)
    indices[-1] = 4
    for grouped in (
        lambda: ops.stack_group(features, counts(5).cuda(), indices, counts(m).cuda())[-1],
        lambda: ops.group(features.T[None], indices[None])[0, :, -1],
    ):
        last = grouped()
        assert torch.equal(last, features[4, :, None].expand(c, k))
        assert torch.autograd.grad(last.sum(), features)[0][:, -1].tolist() == [0, 0, 0, 0, k]
        del last
