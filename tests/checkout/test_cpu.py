"""Where a checkout runs on the CPU, and where it must not."""

import pytest

# The real torch here has no CUDA. This one only says how it was built.
TORCH = """
    import types

    class Tensor:
        def cuda(self):
            raise RuntimeError("Found no NVIDIA driver")

    __version__, version = "1.13.1", types.SimpleNamespace(cuda="11.8", hip=None)
    cuda, nn = types.ModuleType("torch.cuda"), types.SimpleNamespace(Module=type("Module", (Tensor,), {}))
    backends = types.SimpleNamespace(mkldnn=types.SimpleNamespace(is_available=lambda: True))

    def __getattr__(name):
        return Tensor
"""


def test_the_checkouts_cuda_calls_stay_on_the_cpu_and_nobody_elses_do(torch_bench):
    root = torch_bench.attach()
    torch_bench.write(torch_bench.libraries / "library.py", "def move(x): return x.cuda()")
    script = """
        import ctypes, cv2, library, pytest, torch

        layer, x = torch.nn.Linear(2, 1).cuda(), torch.ones(2).cuda(0, non_blocking=True)
        assert layer(x).device == torch.cuda.current_device() == torch.cuda.IntTensor(3).device
        assert 5 % torch.cuda.device_count() == 0 and not torch.cuda.is_available()
        torch.cuda.synchronize()
        assert not ctypes.CDLL(torch._C.__file__).omp_get_dynamic()  # or a backward pass can hang
        with pytest.raises(AssertionError, match="not compiled with CUDA"):
            library.move(x)

        torch.serialization.register_package(0, lambda storage: "cuda:0", lambda storage, place: None)
        torch.save(x, "from_a_gpu.pth")
        assert torch.load("from_a_gpu.pth", map_location=None, weights_only=True).tolist() == [1, 1]
    """
    said = torch_bench.script(root, script).stderr
    assert said == "pcdet-env: running on the CPU, because this torch was built without CUDA.\n"


@pytest.mark.parametrize(
    ("device", "status", "said"),
    [
        ("", 1, "no NVIDIA driver"),
        ("cuda", 1, "no NVIDIA driver"),
        ("CPU ", 0, "on the CPU"),
        ("cpus", 1, "cpu or"),
    ],
)
def test_a_torch_with_cuda_uses_the_cpu_only_when_told_to(bench, device, status, said):
    bench.write(bench.libraries / "torch.py", TORCH)
    script = "import torch; torch.Tensor().cuda()"
    assert said in bench.script(bench.attach(), script, status=status, PCDET_DEVICE=device).stderr


def test_a_torch_without_onednn_convolves_in_batches_too_small_for_nnpack(torch_bench):
    torch_bench.attach()
    script = """
        import torch
        torch.backends.mkldnn.is_available = lambda: False
        layer, samples = torch.nn.Conv1d(3, 2, 1), torch.randn(40, 3, 5)
        right = layer(samples)

        import pcdet
        with torch.profiler.profile(record_shapes=True) as profile:
            assert torch.allclose(layer(samples), right, atol=1e-6)
        print([event.input_shapes[0][0] for event in profile.events() if event.name == "aten::conv1d"])
        assert torch.allclose(torch.jit.script(layer)(samples), right, atol=1e-6)
    """
    assert torch_bench.script(torch_bench.folder, script).stdout == "[15, 15, 10]\n"
