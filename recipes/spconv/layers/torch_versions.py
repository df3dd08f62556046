"""What differs between the versions of torch."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

_AUTOCAST_TAKES_DEVICE = hasattr(torch, "get_autocast_dtype")  # from 2.4, which deprecates the older calls


def eager(function: Function) -> Function:
    """Keep torch.compile out of a function that passes raw pointers, or whose shapes depend on data."""
    return cast(Function, torch.compiler.disable(function)) if hasattr(torch, "compiler") else function


def autocast_dtype(tensor: torch.Tensor) -> torch.dtype | None:
    """The type that autocast would give this input of a dense convolution, if it would cast it."""
    if tensor.dtype == torch.float64:
        return None
    if _AUTOCAST_TAKES_DEVICE:
        device = "cuda" if tensor.is_cuda else "cpu"
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    if tensor.is_cuda:
        return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None
