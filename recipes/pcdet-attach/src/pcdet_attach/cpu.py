"""OpenPCDet calls `.cuda()` everywhere. Where the CPU is meant, those calls leave the data where it is."""

import os
import sys
from collections.abc import Callable
from typing import Any

from .scope import Scope, notice, vary

VARIABLE = "PCDET_DEVICE"
_LARGEST_BATCH_WITHOUT_NNPACK = 15  # use_nnpack in torch's Convolution.cpp
_TENSOR_TYPES = ("Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


def _staying(scope: Scope, usual: Any, reason: str) -> Callable[..., object]:
    def cuda(self: object, *args: object, **kwargs: object) -> object:
        if not scope.owns(sys._getframe(1)):
            return usual(self, *args, **kwargs)
        notice(f"running on the CPU, because {reason}.")
        return self

    return cuda


def _loading_to_cpu(usual: Any) -> Callable[..., object]:
    def load(f: object, map_location: object = None, *args: object, **kwargs: object) -> object:
        # Published checkpoints were saved from a GPU.
        to_gpu = map_location is None or str(map_location).startswith("cuda")
        return usual(f, "cpu" if to_gpu else map_location, *args, **kwargs)

    return load


def _in_small_batches(usual: Any) -> Callable[..., object]:
    def convolve(samples: Any, weight: Any, *args: object) -> object:
        if samples.dim() < weight.dim() or len(samples) <= _LARGEST_BATCH_WITHOUT_NNPACK:
            return usual(samples, weight, *args)
        parts = samples.split(_LARGEST_BATCH_WITHOUT_NNPACK)
        return sys.modules["torch"].cat([usual(part, weight, *args) for part in parts])

    return convolve


def _avoid_nnpack(torch: Any) -> None:
    """A torch without oneDNN, such as conda-forge's 2.1, gives NNPACK the convolutions of the RoI heads.

    NNPACK pads each kernel to 8 x 8, which is 19 GB for Part-A2. If that is refused, the result is zeros.
    """
    if not torch.backends.mkldnn.is_available():
        for name in ("conv1d", "conv2d"):
            vary(
                torch.nn.functional,
                name,
                _in_small_batches,
                lambda frame: frame.f_code.co_name == "_conv_forward",
            )


def _keep_thread_count(torch: Any) -> None:
    """Importing OpenCV lets OpenMP start fewer threads on a busy machine, and oneDNN then hangs."""
    import ctypes

    if set_dynamic := getattr(ctypes.CDLL(torch._C.__file__), "omp_set_dynamic", None):
        set_dynamic(0)


def _use_cpu(scope: Scope, torch: Any, reason: str) -> None:
    def substitute(name: str, value: object) -> None:
        vary(torch.cuda, name, lambda _: value, scope.owns)

    for holder in (torch.Tensor, torch.nn.Module):
        holder.cuda = _staying(scope, holder.cuda, reason)
    for kind in _TENSOR_TYPES:
        substitute(f"{kind}Tensor", getattr(torch, f"{kind}Tensor"))
    substitute("current_device", lambda: torch.device("cpu"))
    substitute("device_count", lambda: 1)  # OpenPCDet divides by it
    substitute("set_device", lambda device: None)
    substitute("synchronize", lambda device=None: None)
    scope.wrap("torch", "load", _loading_to_cpu)
    _avoid_nnpack(torch)
    scope.after_import("cv2", lambda _: _keep_thread_count(torch))


def chosen_device() -> str:
    return os.environ.get(VARIABLE, "").strip().lower()


def redirect(scope: Scope) -> None:
    device = chosen_device()
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or the loaders would still pin memory for a GPU

    def decide(torch: Any) -> None:
        if device not in ("", "cpu", "cuda", "gpu"):
            raise SystemExit(f"pcdet-env: {VARIABLE} is {device!r}. Set it to cpu or cuda, or unset it.")
        # How torch was built decides, and never whether a GPU answers: a broken driver must stay an error.
        if device == "cpu":
            _use_cpu(scope, torch, f"{VARIABLE} is cpu")
        elif not (device or torch.version.cuda or torch.version.hip):
            _use_cpu(scope, torch, "this torch was built without CUDA")

    scope.after_import("torch", decide)
