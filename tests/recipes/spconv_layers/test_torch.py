"""Layers together with the rest of torch: precision, torch.compile, streams, copies and checkpoints."""

import copy
import io
import pickle
import subprocess
import sys

import pytest
import scenes
import spconv.pytorch as spconv
import torch
from scenes import TOLERANCE, assert_near
from spconv import constants
from spconv.pytorch import conv, ops
from torch import nn
from torch.utils.checkpoint import checkpoint


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = spconv.SparseSequential(
            spconv.SubMConv3d(4, 16, 3, bias=False, indice_key="fine"),
            nn.BatchNorm1d(16),
            nn.SiLU(),
            spconv.SparseConv3d(16, 16, 3, 2, 1, indice_key="down"),
        )
        self.block = spconv.SparseSequential(
            spconv.SubMConv3d(16, 16, 3), nn.Tanh(), spconv.SubMConv3d(16, 16, 1)
        )
        self.up = spconv.SparseSequential(
            spconv.SparseInverseConv3d(16, 8, 3, "down"), spconv.SparseAvgPool3d(2)
        )

    def forward(self, features, indices):
        x = self.down(spconv.SparseConvTensor(features, indices, [6] * 3, 2))
        return self.up(x + self.block(x)).dense()


def step(net, x, call=None):
    out = (net if call is None else call)(x.features, x.indices)
    return [out, *torch.autograd.grad(out.float().square().sum(), list(net.parameters()))]


def assert_all_near(got, expected, tolerance):
    for ours, exact in zip(got, expected, strict=True):
        assert_near(ours, exact, tolerance)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(device, dtype, training):
    if (device, dtype) == ("cpu", torch.float16) and torch.__version__ < "2.2":
        pytest.skip("this torch has no float16 autocast on the CPU")
    net, x = Net().to(device).train(training), scenes.cube(device)
    got = step(net, x, torch.autocast(device, dtype)(net.forward))
    assert got[0].dtype == dtype
    assert_all_near(got, step(net, x), TOLERANCE[dtype] * 3)


@pytest.mark.parametrize("channels", [5, 16])
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_bfloat16_keeps_its_range(device, channels, scale):
    x, layer = scenes.cube(device, channels), spconv.SparseConv3d(channels, 16, 3, bias=False).to(device)
    with torch.autocast(device, torch.bfloat16):
        out = layer(x.replace_feature(x.features * scale)).features
    assert_near(out.double() / scale, layer(x).features, TOLERANCE[torch.bfloat16])


@pytest.mark.parametrize("fp32_accum", [None, True, False])
def test_float16_sums_in_float32_unless_told_not_to(device, fp32_accum):
    x, layer = (
        scenes.cube(device, 64, fill=1),
        spconv.SubMConv3d(64, 64, 3, bias=False, fp32_accum=fp32_accum),
    )
    layer, x = layer.to(device).half(), x.replace_feature(x.features.half())
    out = layer(x).features
    assert_near(
        out,
        layer.double()(x.replace_feature(x.features.double())).features,
        1e-2 if fp32_accum is False else 5e-4,
    )


def test_the_tf32_switch_works_after_the_first_call(gpu, monkeypatch):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no TF32")
    x, layer = scenes.cube(gpu, 64, side=48), spconv.SubMConv3d(64, 64, 3, bias=False, indice_key="a").to(gpu)
    exact = copy.deepcopy(layer).double()(x.replace_feature(x.features.double())).features
    for allowed in (False, True, False):
        monkeypatch.setattr(constants, "SPCONV_ALLOW_TF32", allowed)
        out = layer(x)
        data = out.indice_dict["a"]
        table = (
            data.pair_fwd,
            data.pair_mask_fwd_splits,
            data.mask_argsort_fwd_splits,
            len(exact),
            data.masks,
        )
        for result in (out.features, ops.implicit_gemm(x.features, layer.weight, *table, False, True)[0]):
            error = (result - exact).abs().max() / exact.abs().max()
            assert 1e-5 < error < 3e-3 if allowed else error < 1e-5


@pytest.mark.skipif(not hasattr(torch, "compile"), reason="needs torch 2")
@pytest.mark.parametrize("training", [True, False])
def test_compile(device, training):
    torch._dynamo.reset()
    net = Net().to(device).train(training)
    # Inductor takes a minute of C++ compilation on the CPU, and sees the same graphs.
    compiled = torch.compile(net, backend="inductor" if device == "cuda" else "aot_eager")
    for fill in (0.4, 0.2, 0.3):
        x = scenes.cube(device, fill=fill)
        assert_all_near(step(net, x, compiled), step(net, x), 1e-4)


def test_activation_checkpointing(device):
    net, x = Net().to(device).eval(), scenes.cube(device)
    assert_all_near(
        step(net, x, lambda *inputs: checkpoint(net, *inputs, use_reentrant=False)), step(net, x), 1e-5
    )


@pytest.mark.parametrize("busy", ["side", "default"])
def test_all_work_goes_to_the_current_stream(gpu, busy):
    net, x = Net().to(gpu), scenes.cube(gpu)
    expected, side = step(net, x), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side if busy == "side" else torch.cuda.default_stream()):
        torch.cuda._sleep(100_000_000)
    with torch.cuda.stream(side):
        got = step(net, spconv.SparseConvTensor(x.features + 0, x.indices + 0, x.spatial_shape, 2))
    torch.cuda.synchronize()
    assert_all_near(got, expected, 1e-5)


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, saved_and_loaded, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_layers_and_tensors_can_be_copied(device, duplicate):
    net = Net().to(device).eval()
    with torch.no_grad():
        x = net.block(net.down(scenes.cube(device)))
        assert torch.equal(duplicate(net).up(duplicate(x)).dense(), net.up(x).dense())


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("layout", ["RSCK", "RSKC", "KRSC"])
def test_weights_saved_in_an_older_layout(monkeypatch, layout, size):
    monkeypatch.setattr(conv, "SAVED_WEIGHT_LAYOUT", layout)
    layer, x = spconv.SubMConv3d(4, 5, size, bias=False), scenes.cube("cpu")
    weight = torch.randn(5, size, size, size, 4)
    saved = {"KRSC": weight, "RSKC": weight.movedim(0, 3), "RSCK": weight.movedim(0, 4)}[layout].contiguous()
    layer.load_state_dict({"weight": saved})
    if size == 1:  # every version has read these as [in, out]
        expected = x.features @ saved.view(4, 5)
    else:
        expected = scenes.at_sites(torch.conv3d(x.dense(), weight.movedim(-1, 1), padding=1), x)
    assert_near(layer(x).features, expected, 1e-5)
    assert layer.load_state_dict({}, strict=False).missing_keys == ["weight"]


def test_importing_and_running_warns_of_nothing():
    script = """
import warnings, torch
warnings.filterwarnings("error", module="(spconv|cumm|pccm|ccimport)")
import spconv.utils
if not spconv.utils.CPU_ONLY_BUILD:
    import spconv.pytorch.quantization
import spconv.pytorch as spconv
x = spconv.SparseConvTensor.from_dense(torch.ones(1, 2, 2, 1))
spconv.SubMConv2d(1, 1, 3)(x).dense().sum().backward()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_fx_traces_through_sparse_tensors():
    class Tracer(torch.fx.Tracer):
        def is_leaf_module(self, module, name):
            return isinstance(module, spconv.SparseModule)

    net, x = Net().eval(), scenes.cube("cpu")
    traced = torch.fx.GraphModule(net, Tracer().trace(net))
    assert torch.equal(traced(x.features, x.indices), net(x.features, x.indices))
