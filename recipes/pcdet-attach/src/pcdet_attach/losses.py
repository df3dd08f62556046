"""What stops the losses: targets that torch 2 refuses, and the range of float16."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .scope import Scope, Wrapper, vary, version_of

_LOGITS = "_pcdet_logits"
_IGNORED = -1
"""The label of a RoI that the heads mask out after the loss."""
_ROUNDING = 0.05
"""Part-A2's labels pass 0 and 1 by about 5e-6, and by far more when autocast computes them in 16 bits."""
_LARGEST_ROI = 1000.0
"""Metres. Far beyond any scene, and well inside the range of float16."""


def _wrap_kernel(scope: Scope, wrapper: Wrapper) -> None:
    """Wraps what `F.binary_cross_entropy` calls, so that a model can hold, script and trace that function."""
    torch = sys.modules["torch"]

    def is_called_by_checkout(frame: FrameType) -> bool:
        if frame.f_code.co_name != "binary_cross_entropy":  # TorchScript and torch.compile look it up too
            return False
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("torch."):
            frame = frame.f_back
        return scope.owns(frame)

    vary(torch._C._nn, "binary_cross_entropy", wrapper, is_called_by_checkout)


def _clamping(loss: Any) -> Callable[..., object]:
    def binary_cross_entropy(input: Any, target: Any, *args: object) -> object:
        # Any other target outside [0, 1] is a mistake, which torch should still report.
        clamped = target.clamp(0, 1)
        is_meant = (target == _IGNORED) | ((target - clamped).abs() < _ROUNDING)
        return loss(input, clamped.where(is_meant, target), *args)

    return binary_cross_entropy


def clamp_targets(scope: Scope) -> None:
    def clamp(_: object) -> None:
        if version_of("torch") >= (2, 0):  # torch 1 accepts any target
            _wrap_kernel(scope, _clamping)

    scope.after_import("torch.nn.functional", clamp)


def _is_half(tensor: Any) -> bool:
    return isinstance(tensor, sys.modules["torch"].Tensor) and tensor.element_size() < 4


def _is_autocast_on() -> bool:
    torch = sys.modules["torch"]
    if version_of("torch") < (2, 4):
        return bool(torch.is_autocast_enabled() or torch.is_autocast_cpu_enabled())
    return bool(torch.is_autocast_enabled("cuda") or torch.is_autocast_enabled("cpu"))


def _remembering_logits(usual: Any) -> Callable[..., object]:
    def sigmoid(input: Any, **kwargs: object) -> object:
        result = usual(input, **kwargs)
        if _is_half(result) and result.requires_grad:
            setattr(result, _LOGITS, (input, input._version, result._version))
        return result

    return sigmoid


def _in_float32(probability: Any) -> Any:
    # A float16 sigmoid is exactly 1 from a logit of 8.3 on. The gradient through it is then NaN at any
    # loss scale, so the scaler would skip every step.
    logits, *versions = getattr(probability, _LOGITS, [None])
    if logits is not None and versions == [logits._version, probability._version]:
        return logits.float().sigmoid()
    return probability.float()


def _outside_autocast(loss: Any) -> Callable[..., object]:
    torch = sys.modules["torch"]

    def binary_cross_entropy(input: Any, target: Any, weight: Any, reduction: int) -> object:
        is_mixed = _is_half(input) and input.dtype != target.dtype
        if input.dtype == torch.float64 or not (is_mixed or _is_autocast_on()):
            return loss(input, target, weight, reduction)
        with torch.autocast(input.device.type, enabled=False):
            weight = None if weight is None else weight.float()
            return loss(_in_float32(input), target.float(), weight, reduction)

    return binary_cross_entropy


def _with_finite_grid(usual: Any) -> Callable[..., object]:
    def get_global_grid_points_of_roi(self: object, rois: Any, *args: object, **kwargs: object) -> object:
        # An untrained centre head proposes boxes that overflow float16, and batch norms spread the NaN.
        if _is_autocast_on():
            rois = rois.clamp(-_LARGEST_ROI, _LARGEST_ROI)
        return usual(self, rois, *args, **kwargs)

    return get_global_grid_points_of_roi


def _clamping_in_float32(usual: Any) -> Callable[..., object]:
    def sigmoid(*args: Any, **kwargs: object) -> object:
        # The heat maps' bound, 1 - 1e-4, is 1 in float16. Their loss then takes the logarithm of 0.
        return usual(*(value.float() if _is_half(value) else value for value in args), **kwargs)

    return sigmoid


def leave_autocast(scope: Scope) -> None:
    scope.wrap("torch", "sigmoid", _remembering_logits, when=lambda _: _is_autocast_on())
    scope.after_import("torch.nn.functional", lambda _: _wrap_kernel(scope, _outside_autocast))
    for file, name, wrapper in (
        ("dense_heads/center_head.py", "CenterHead.sigmoid", _clamping_in_float32),
        ("dense_heads/voxelnext_head.py", "VoxelNeXtHead.sigmoid", _clamping_in_float32),
        ("model_utils/transfusion_utils.py", "clip_sigmoid", _clamping_in_float32),
        ("roi_heads/pvrcnn_head.py", "PVRCNNHead.get_global_grid_points_of_roi", _with_finite_grid),
        ("roi_heads/voxelrcnn_head.py", "VoxelRCNNHead.get_global_grid_points_of_roi", _with_finite_grid),
    ):
        scope.replace(f"pcdet/models/{file}", name, wrapper)
