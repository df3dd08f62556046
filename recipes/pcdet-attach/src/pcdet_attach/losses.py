"""Two ways in which `binary_cross_entropy` stops the training of two-stage models."""

import sys
from typing import Any

from .scope import Scope

_LOGITS = "_pcdet_logits"


def _clamping(loss: Any) -> object:
    def binary_cross_entropy(input: Any, target: Any, *args: object, **kwargs: object) -> object:
        # Ignored RoIs are -1 and masked out afterwards; part labels overshoot by rounding.
        return loss(input, target.clamp(0, 1), *args, **kwargs)

    return binary_cross_entropy


def clamp_targets(scope: Scope) -> None:
    scope.wrap("torch.nn.functional", "binary_cross_entropy", _clamping)


def _is_half(tensor: Any) -> bool:
    return bool(tensor.element_size() < 4)


def _remembering_logits(usual: Any) -> object:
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


def _outside_autocast(loss: Any) -> object:
    torch = sys.modules["torch"]

    def binary_cross_entropy(
        input: Any, target: Any, weight: Any = None, *args: Any, **kwargs: Any
    ) -> object:
        if not (_is_half(input) or torch.is_autocast_enabled()):
            return loss(input, target, weight, *args, **kwargs)
        with torch.autocast(input.device.type, enabled=False):
            weight = None if weight is None else weight.float()
            return loss(_in_float32(input), target.float(), weight, *args, **kwargs)

    return binary_cross_entropy


def leave_autocast(scope: Scope) -> None:
    scope.wrap("torch", "sigmoid", _remembering_logits)
    scope.wrap("torch.nn.functional", "binary_cross_entropy", _outside_autocast)
