"""The choice of kernels, and its files. Most of these tests need a CUDA build, but no GPU."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import scenes
import spconv.pytorch as spconv
import torch
from spconv.cppconstants import COMPILED_CUDA_ARCHS, CPU_ONLY_BUILD
from spconv.pytorch import cppcore, ops

if CPU_ONLY_BUILD:
    pytest.skip("a CPU build has no tuner", allow_module_level=True)

from spconv.pytorch._layers import tuner

PROBLEM = tuner.Problem(tuner.WEIGHT_GRADIENT, torch.float32, False, 32, 27, 16, 4096, 64)


@pytest.fixture
def kernels():
    return tuner.candidates(PROBLEM, min(COMPILED_CUDA_ARCHS))


@pytest.mark.parametrize("arch", sorted(COMPILED_CUDA_ARCHS))
def test_every_forward_kernel_leaves_a_kernel_for_each_gradient(arch):
    widths = (1, 3, 4, 5, 8, 16, 100, 256)
    for dtype, fast, outs, ins in itertools.product(tuner.TV_DTYPES, (False, True), widths, widths):
        problem = tuner.Problem(tuner.FORWARD, dtype, fast, outs, 27, ins, 4096, -1)
        forward = tuner.candidates(problem, arch)
        if dtype == torch.float32 or (outs == ins == 16 and arch >= (8, 0)):
            assert forward, problem
        if not tuner.has_kernels(arch, dtype, outs, ins):
            assert dtype != torch.float32
            continue
        assert tuner.candidates(problem._replace(operation=tuner.INPUT_GRADIENT), arch), problem
        for width in {kernel.tile_rows for kernel in forward}:
            assert tuner.candidates(problem._replace(operation=tuner.WEIGHT_GRADIENT, mask_width=width), arch)


def test_writers_at_the_same_time_always_leave_a_valid_choice(tmp_path, kernels):
    path = tmp_path / "gpu/choice.json"

    def save_and_load(kernel):
        tuner.save(path, kernel)
        return tuner.load(path, kernels)

    with ThreadPoolExecutor(8) as pool:
        assert all(kernel in kernels for kernel in pool.map(save_and_load, kernels * 3))
    assert save_and_load(kernels[3]) == kernels[3]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"", b"\xff{", b"[]", b'{"format": 1, "kernel": "gone", "splits": 1}'])
def test_a_damaged_file_is_passed_over(tmp_path, kernels, content):
    (tmp_path / "choice.json").write_bytes(content)
    assert tuner.load(tmp_path / "choice.json", kernels) is None


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path, kernels):
    (tmp_path / "file").touch()
    tuner.save(tmp_path / "file/choice.json", kernels[0])
    assert tuner.load(tmp_path / "file/choice.json", kernels) is None


def test_a_second_start_tunes_nothing(gpu, monkeypatch):
    x, layer = scenes.cube(gpu, 12), spconv.SubMConv3d(12, 20, 3).to(gpu)
    first = layer(x).features
    first.sum().backward()
    monkeypatch.setattr(tuner, "_chosen", {})
    monkeypatch.setattr(tuner, "_fastest", None)
    second = layer(x).features
    second.sum().backward()
    assert torch.equal(first, second)


def test_nvrtc_compiles_a_kernel_that_the_build_lacks(gpu, monkeypatch):
    def compiled_now(kernels, run):
        kernels[0].choice.algo_desp.is_nvrtc = True
        return kernels[0]

    x, layer = scenes.cube(gpu, 6), spconv.SubMConv3d(6, 10, 3).to(gpu)
    monkeypatch.setattr(tuner, "_fastest", compiled_now)
    monkeypatch.setattr(tuner.CONV_CPP, "_nvrtc_caches", {})
    out = layer(x).features
    assert tuner.CONV_CPP._nvrtc_caches
    scenes.assert_near(out, layer.double()(x.replace_feature(x.features.double())).features, 1e-5)


@pytest.mark.parametrize("size", [3, 5])
def test_int8_convolution_and_pooling(gpu, monkeypatch, size):
    x, layer = scenes.cube(gpu, 32), spconv.SparseConv3d(32, 32, size, 2, 1).to(gpu).eval()
    features = torch.quantize_per_tensor(x.features, 0.03, 0, torch.qint8)
    weight = torch.quantize_per_tensor(layer.weight.detach(), 0.001, 0, torch.qint8)
    layer.weight.data = weight.dequantize()
    expected = spconv.SparseMaxPool3d(2)(layer(x.replace_feature(features.dequantize()))).features

    # One kernel is enough, and NVRTC takes seconds for each.
    operands = [cppcore.torch_tensor_to_tv(t) for t in (features, weight.view(32, -1, 32), features)]
    bias, arch = cppcore.torch_tensor_to_tv(layer.bias), torch.cuda.get_device_capability()
    offered = ops.CONV_CPP.get_all_available(*operands, *[1] * 6, arch, 0, -1, True, False, False, bias, bias)
    monkeypatch.setattr(ops, "CONV_CPP", type(ops.CONV_CPP)(offered[:1]))
    scales = {"channel_scale": torch.full((32,), 0.03 * 0.001 / 0.02, device=gpu), "output_scale": 0.02}
    out = layer._conv_forward(
        False, x.replace_feature(features), weight, layer.bias.detach() / 0.02, **scales
    )
    assert (spconv.SparseMaxPool3d(2)(out).features.dequantize() - expected).abs().max() < 0.02
