"""The steps that compute what training needs, on `arguments["device"]`, and compare with known answers."""

import math
from importlib import import_module
from types import ModuleType
from typing import Any, Callable, Dict, List

Facts = Dict[str, Any]
Tensor = Any

torch = import_module("torch")
CHANNELS = 16  # enough for tensor cores, and a power of two, so that 1 / CHANNELS is exact in float16


def _expect(what: str, found: Tensor, wanted: Any) -> None:
    values = found.detach().cpu().double()
    wanted = torch.as_tensor(wanted).double()
    # cuDNN's FFT and Winograd algorithms round, even on small integers.
    if not (values.numel() and torch.allclose(values, wanted, rtol=5e-3, atol=5e-3)):
        shown = [tensor.flatten()[:16].tolist() for tensor in (values, wanted)]
        raise AssertionError(f"{what} ({found.dtype}, {found.device}) gave {shown[0]}, not {shown[1]}")


def _float_types(device: str) -> List[Any]:
    has_half_arithmetic = device == "cuda" and torch.cuda.get_device_capability() >= (5, 3)
    return [torch.float32, torch.float16] if has_half_arithmetic else [torch.float32]


def _averaging(layer: Any, device: str, dtype: Any) -> Any:
    """With these weights, every output channel is the sum over the window of the channels' mean."""
    torch.nn.init.constant_(layer.weight, 1 / CHANNELS)
    return layer.to(device, dtype)


def matrix_product(arguments: Facts) -> None:
    """cuBLAS, and cuBLASLt for the bias."""
    device = arguments["device"]
    for dtype in _float_types(device):
        layer = _averaging(torch.nn.Linear(CHANNELS, CHANNELS), device, dtype)
        torch.nn.init.constant_(layer.bias, 1)
        column = torch.arange(8.0).unsqueeze(1)
        rows = column.repeat(1, CHANNELS).to(device, dtype).requires_grad_()
        output = layer(rows)
        output.sum().backward()
        _expect("a linear layer", output, column + 1)
        _expect("a linear layer's input gradient", rows.grad, 1)
        _expect("a linear layer's weight gradient", layer.weight.grad, sum(range(8)))


def dense_convolution(arguments: Facts) -> None:
    """cuDNN, which loads its libraries for training only in the backward pass."""
    device = arguments["device"]
    # Along one axis of 8 pixels: how many lie under each window, and how many windows each tap is inside.
    window, tap = torch.tensor([2.0, 3, 3, 3, 3, 3, 3, 2]), torch.tensor([7.0, 8, 7])
    signs = torch.tensor([1.0, -1.0]).view(2, 1, 1, 1)
    for dtype in _float_types(device):
        layer = _averaging(torch.nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1, bias=False), device, dtype)
        image = torch.ones(1, CHANNELS, 8, 8, device=device, dtype=dtype, requires_grad=True)
        output = layer(image)
        output.sum().backward()
        _expect("a convolution", output, window[:, None] * window)
        _expect("a convolution's input gradient", image.grad, window[:, None] * window)
        _expect("a convolution's weight gradient", layer.weight.grad, tap[:, None] * tap)

        norm = torch.nn.BatchNorm2d(CHANNELS).to(device)
        output = norm((5 + 3 * signs).repeat(1, CHANNELS, 2, 2).to(device, dtype))
        output.relu().sum().backward()
        _expect("batch normalisation", output, signs)
        _expect("batch normalisation's weight gradient", norm.weight.grad, 4)


def fourier_transform(arguments: Facts) -> None:
    """cuFFT."""
    if isinstance(torch.fft, ModuleType):  # since torch 1.8
        wave = torch.cos(torch.arange(8.0) * (math.pi / 2)).to(arguments["device"])
        _expect("an FFT", torch.view_as_real(torch.fft.rfft(wave))[:, 0], [0, 0, 4, 0, 0])


def sparse_convolution(arguments: Facts) -> Facts:
    spconv, device = import_module("spconv.pytorch"), arguments["device"]
    options = {"bias": False}
    # On the CPU, upstream's spconv has to be told the algorithm, and its backward pass needs a GPU.
    is_limited = device == "cpu" and arguments.get("may_be_upstream")
    if is_limited:
        options["algo"] = spconv.ConvAlgo.Native
    # Three sites in a row and one far away.
    sites = torch.tensor([[0, 1, 1, 1], [0, 1, 1, 2], [0, 1, 1, 3], [0, 6, 6, 6]]).to(device, torch.int32)
    values = torch.tensor([[1.0], [2.0], [4.0], [8.0]])
    # Each layer, its outputs in rising order, and the number of outputs that each site adds to.
    cases = [
        (spconv.SubMConv3d, {}, [3, 6, 7, 8], [2, 3, 2, 1]),
        (spconv.SparseConv3d, {"stride": 2, "padding": 1}, [1] * 4 + [4] * 4 + [7] * 4 + [8], [8, 4, 8, 1]),
    ]
    for dtype in _float_types(device):
        for kind, shape, outputs, uses in cases:
            layer = _averaging(kind(CHANNELS, CHANNELS, 3, **shape, **options), device, dtype)
            features = values.repeat(1, CHANNELS).to(device, dtype).requires_grad_()
            output = layer(spconv.SparseConvTensor(features, sites, [8, 8, 8], 1)).features
            name = kind.__name__
            _expect(name, output.t().sort()[0], outputs)
            if not is_limited:
                output.backward(torch.ones_like(output))
                _expect(f"{name}'s input gradient", features.grad.t(), uses)
                mean = layer.weight.grad.float().sum() / CHANNELS**2
                _expect(f"{name}'s weight gradient", mean, sum(outputs))
    return {"device": device}


class _Scene:
    """Four points on the x axis, of which the first two lie in `box`."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.points = self.floats([[x, 0, 0] for x in (0, 1, 4, 10)])
        self.features = self.floats([[5], [7], [11], [13]])
        self.box = self.floats([[0, 0, 0, 4, 1, 1, 0]])

    def floats(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def ints(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.int32, device=self.device)

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(shape, device=self.device)


def _iou3d_nms(module: Any, scene: _Scene) -> None:
    # The first two share 3 of 5 square metres; the third lies across them, sharing 1 of 7.
    boxes = scene.floats([[0, 0, 0, 4, 1, 1, 0], [1, 0, 0, 4, 1, 1, 0], [0, 0, 0, 4, 1, 1, math.pi / 2]])
    iou, keep = scene.zeros(1, 2), torch.zeros(3, dtype=torch.int64)
    module.boxes_iou_bev_gpu(scene.box, boxes[1:], iou)
    _expect("the IoU of boxes", iou, [3 / 5, 1 / 7])
    _expect("an NMS", keep[: module.nms_gpu(boxes, keep, 0.5)], [0, 2])


def _roiaware_pool3d(module: Any, scene: _Scene) -> None:
    one_cell, maximum = (1, 1, 1, 1), 0
    pooled, gradient = scene.zeros(*one_cell, 1), scene.zeros(4, 1)
    argmax, members = scene.zeros(*one_cell, 1).int(), scene.zeros(*one_cell, 8).int()
    module.forward(scene.box, scene.points, scene.features, argmax, members, pooled, maximum)
    module.backward(members, argmax, torch.ones_like(pooled), gradient, maximum)
    _expect("RoI-aware pooling", pooled, 7)
    _expect("RoI-aware pooling's gradient", gradient.t(), [0, 1, 0, 0])


def _roipoint_pool3d(module: Any, scene: _Scene) -> None:
    pooled, is_empty = scene.zeros(1, 1, 3, 4), scene.ints([[0]])
    module.forward(scene.points[None], scene.box[None], scene.features[None], pooled, is_empty)
    _expect("RoI point pooling", pooled[..., 3], [5, 7, 5])


def _pointnet2_batch(module: Any, scene: _Scene) -> None:
    picks, gradient = scene.ints([[0, 0, 0]]), scene.zeros(1, 1, 4)
    module.farthest_point_sampling_wrapper(1, 4, 3, scene.points[None], scene.zeros(1, 4) + 1e10, picks)
    _expect("farthest point sampling", picks, [0, 3, 2])
    module.gather_points_grad_wrapper(1, 1, 4, 3, scene.floats([[[1, 2, 3]]]), picks, gradient)
    _expect("gathering's gradient", gradient, [1, 0, 3, 2])


def _pointnet2_stack(module: Any, scene: _Scene) -> None:
    counts, query_counts, found = scene.ints([4]), scene.ints([1]), scene.ints([[0, 0, 0]])
    module.ball_query_wrapper(1, 1, 1.5, 3, scene.points[:1], query_counts, scene.points, counts, found)
    _expect("a ball query", found, [0, 1, 0])
    grouped, gradient = scene.zeros(1, 1, 3), scene.zeros(4, 1)
    module.group_points_wrapper(1, 1, 1, 3, scene.features, counts, found, query_counts, grouped)
    _expect("grouping", grouped, [5, 7, 5])
    module.group_points_grad_wrapper(1, 1, 1, 4, 3, grouped, found, query_counts, counts, gradient)
    _expect("grouping's gradient", gradient.t(), [10, 7, 0, 0])


def _bev_pool(module: Any, scene: _Scene) -> None:
    cells = scene.ints([[0, 0, 0, 0]] * 3 + [[0, 1, 0, 0]])
    layout = (cells, scene.ints([3, 1]), scene.ints([0, 3]), 1, 1, 1, 2)
    grid = module.bev_pool_forward(scene.features, *layout)
    _expect("BEV pooling", grid.flatten(), [23, 13])
    _expect("BEV pooling's gradient", module.bev_pool_backward(grid, *layout).t(), [23, 23, 23, 13])


def _ingroup_inds(module: Any, scene: _Scene) -> None:
    groups = scene.ints([4, 2, 4, 4]).long()
    ranks = torch.full_like(groups, -1)
    module.forward(groups, ranks)
    _expect("numbering within groups", (groups * 10 + ranks).sort()[0], [20, 40, 41, 42])


_OP_ANSWERS: Dict[str, Callable[[Any, _Scene], None]] = {
    "bev_pool_ext": _bev_pool,
    "ingroup_inds_cuda": _ingroup_inds,
    "iou3d_nms_cuda": _iou3d_nms,
    "pointnet2_batch_cuda": _pointnet2_batch,
    "pointnet2_stack_cuda": _pointnet2_stack,
    "roiaware_pool3d_cuda": _roiaware_pool3d,
    "roipoint_pool3d_cuda": _roipoint_pool3d,
}


def _our_ops() -> List[str]:
    """By their own names, because `pcdet` may be a checkout with builds of its own."""
    served = import_module("_pcdet_ops_hook").MODULES.values()
    return [f"pcdet_ops.{name}" for name in served if name.startswith("compat.")]


def ops(arguments: Facts) -> Facts:
    device, computed = arguments["device"], []
    names = arguments["ops"] if "ops" in arguments else _our_ops()
    for name in names:
        module = import_module(name)
        is_ours = module.__name__.startswith("pcdet_ops.")
        if device == "cpu" and not is_ours:  # OpenPCDet's own end the process on a CPU tensor
            continue
        try:
            _OP_ANSWERS[name.rpartition(".")[2]](module, _Scene(device))
            computed.append(name)
        except (AttributeError, TypeError):  # forks and old releases have other names and arguments
            if is_ours:
                raise
    return {"device": device, "imported": names, "computed": computed}
