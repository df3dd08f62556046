"""Binds the functions of csrc/sites.cc, which are linked into spconv's compiled module."""

import contextlib
import ctypes
from collections.abc import Callable
from ctypes import POINTER, c_int, c_size_t, c_ssize_t, c_void_p
from typing import Any

import torch
from spconv import core_cc
from spconv.cppconstants import CPU_ONLY_BUILD

AXES = 5
PerAxis = c_int * AXES
_ON_CPU = -1
_NO_SWITCH = contextlib.nullcontext()
_library = ctypes.CDLL(core_cc.__file__)


class Grid(ctypes.Structure):
    _fields_ = (("columns", c_int), ("cells", PerAxis))


class Window(ctypes.Structure):
    _fields_ = (
        ("far", Grid),
        ("far_is_coarse", c_int),
        ("size", PerAxis),
        ("stride", PerAxis),
        ("padding", PerAxis),
        ("dilation", PerAxis),
    )


class Findings(ctypes.Structure):
    _fields_ = (("outside", c_int), ("repeated", c_int))


def _size(name: str, *arguments: Any) -> Callable[..., int]:
    function = _library[f"spconv_{name}"]
    function.argtypes, function.restype = arguments, c_size_t
    return function


def _step(name: str, *arguments: Any) -> Callable[..., None]:
    function = _library[f"spconv_{name}"]
    function.argtypes, function.restype = arguments, ctypes.c_char_p

    def call(*values: object) -> None:
        if error := function(*values):
            raise RuntimeError(f"CUDA error in spconv's {name}: {error.decode()}")

    return call


_Stream, _Memory = c_ssize_t, c_void_p
sites_bytes = _size("sites_bytes", c_int, c_int)
reached_bytes = _size("reached_bytes", c_int)
hash_sites = _step("hash_sites", _Stream, POINTER(Grid), _Memory, c_int, _Memory, POINTER(Findings))
reach_sites = _step("reach_sites", _Stream, POINTER(Window), _Memory, c_int, _Memory, c_int, POINTER(c_int))
write_sites = _step("write_sites", _Stream, POINTER(Grid), _Memory, c_int, c_int, _Memory, c_size_t, _Memory)
find_neighbours = _step(
    "find_neighbours", _Stream, POINTER(Window), _Memory, c_int, _Memory, c_int, c_int, _Memory
)
if not CPU_ONLY_BUILD:
    _sort_bytes = _step("sort_bytes", c_int, POINTER(c_size_t))
    sort_masks = _step("sort_masks", _Stream, _Memory, c_int, c_int, _Memory, c_size_t, _Memory, _Memory)


def stream_of(tensor: torch.Tensor) -> int:
    # torch.cuda.current_stream() costs as much as a kernel launch.
    return torch._C._cuda_getCurrentRawStream(tensor.get_device()) if tensor.is_cuda else _ON_CPU


def device_of(tensor: torch.Tensor) -> contextlib.AbstractContextManager[object]:
    """Kernels start on the current GPU, so this makes the tensor's own the current one."""
    if tensor.is_cuda and not CPU_ONLY_BUILD:
        index = tensor.get_device()
        return _NO_SWITCH if index == torch.cuda.current_device() else torch.cuda.device(index)
    if not tensor.is_cpu:
        devices = "the CPU" if CPU_ONLY_BUILD else "the CPU or an NVIDIA GPU"
        raise ValueError(f"This build of spconv runs on {devices}, but the tensor is on {tensor.device}.")
    return _NO_SWITCH


def allocate(size: int, like: torch.Tensor) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device=like.device)


def sort_scratch(count: int, like: torch.Tensor) -> torch.Tensor:
    size = c_size_t(0)
    if like.is_cuda:
        _sort_bytes(count, size)
    return allocate(size.value, like)
