"""How the operators work with the rest of torch."""

import pytest
import torch
from scenes import DIFFERENTIABLE, OPERATORS, example, first, to

import pcdet_ops as ops

FIXED_SHAPE = [name for name in OPERATORS if name != "nms"]
recent_torch = pytest.mark.skipif(not hasattr(torch.library, "opcheck"), reason="needs torch 2.4")


def trainable_example(name, device, **sizes):
    arguments = to(device, *example(name, **sizes))
    for position in DIFFERENTIABLE.get(name, []):
        arguments[position].requires_grad_()
    return arguments


@recent_torch
@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(device, name):
    outcome = torch.library.opcheck(
        getattr(torch.ops.pcdet, name).default, tuple(trainable_example(name, device))
    )
    assert set(outcome.values()) == {"SUCCESS"}


@recent_torch
def test_one_graph_holds_every_operator(device):
    arguments = {name: trainable_example(name, device) for name in OPERATORS}
    leaves = [arguments[name][i] for name, positions in DIFFERENTIABLE.items() for i in positions]

    def everything(arguments):
        return {name: first(getattr(ops, name)(*values)) for name, values in arguments.items()}

    def with_gradients(results):
        return results, torch.autograd.grad(
            sum(results[name].square().sum() for name in DIFFERENTIABLE), leaves
        )

    compiled = torch.compile(
        everything, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.testing.assert_close(with_gradients(compiled(arguments)), with_gradients(everything(arguments)))


@pytest.mark.skipif(not hasattr(torch, "compile"), reason="needs torch 2")
@pytest.mark.filterwarnings("error:Graph break")
def test_nms_compiles_with_default_settings(device):
    arguments = to(device, *example("nms"))
    compiled = torch.compile(lambda *a: ops.nms(*a) + 1, backend="aot_eager")
    assert torch.equal(compiled(*arguments), ops.nms(*arguments) + 1)


@pytest.mark.parametrize("name", OPERATORS)
def test_autocast_changes_nothing(device, name):
    arguments = to(device, *example(name))
    with torch.autocast(device):
        inside = getattr(ops, name)(*arguments)
    torch.testing.assert_close(inside, getattr(ops, name)(*arguments), atol=0, rtol=0)


@pytest.mark.parametrize("name", OPERATORS)
def test_any_layout_and_index_type_will_do(device, name):
    def awkward(argument):
        if not torch.is_tensor(argument):
            return argument
        wide = argument if argument.is_floating_point() else argument.long()
        return torch.stack([wide, wide], -1)[..., 0]

    arguments, operator = to(device, *example(name)), getattr(ops, name)
    torch.testing.assert_close(operator(*map(awkward, arguments)), operator(*arguments), atol=0, rtol=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", OPERATORS)
def test_no_operator_warns(device, name):
    result = first(getattr(ops, name)(*trainable_example(name, device)))
    assert result.requires_grad == (name in DIFFERENTIABLE)
    if result.requires_grad:
        result.sum().backward()


def test_geometry_records_no_history(device):
    boxes = example("boxes_iou3d")[0].to(device).requires_grad_()
    assert not ops.boxes_iou3d(boxes, boxes).requires_grad


def test_arguments_have_names():
    boxes, scores, threshold = example("nms")
    assert torch.equal(
        ops.nms(scores=scores, threshold=threshold, boxes=boxes), ops.nms(boxes, scores, threshold)
    )
    with pytest.raises(ValueError, match=r"`xyz` must have shape \[B, N, 3\], not \[5, 3\]"):
        ops.farthest_point_sample(torch.zeros(5, 3), 2)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_gpu_agrees_with_the_cpu_to_the_bit(cuda, name):
    arguments, operator = example(name, n=6000, m=700), getattr(ops, name)
    found = operator(*to(cuda, *arguments))
    exact = {} if "three_nn" in name else {"atol": 0, "rtol": 0}  # torch takes their square roots
    torch.testing.assert_close(found, operator(*arguments), check_device=False, **exact)


@pytest.mark.parametrize("name", OPERATORS)
def test_work_goes_to_the_current_stream(cuda, name):
    arguments, operator = to(cuda, *example(name, n=2000)), getattr(ops, name)
    expected = operator(*arguments)
    late = [torch.zeros_like(a) if torch.is_tensor(a) else a for a in arguments]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000)
        for target, source in zip(late, arguments, strict=True):
            if torch.is_tensor(target):
                target.copy_(source)
        found = operator(*late)
    torch.cuda.synchronize()
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("name", FIXED_SHAPE)
def test_a_cuda_graph_replays_on_new_data(cuda, name):
    static, fresh = (to(cuda, *example(name, n=2000)) for _ in range(2))
    operator, graph = getattr(ops, name), torch.cuda.CUDAGraph()
    expected = operator(*fresh)
    with torch.cuda.graph(graph):
        found = operator(*static)
    for target, source in zip(static, fresh, strict=True):
        if torch.is_tensor(target):
            target.copy_(source)
    graph.replay()
    torch.testing.assert_close(found, expected)
