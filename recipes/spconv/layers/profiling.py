"""Serves the `benchmark` and `enable_timer` options of a sparse tensor."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

import torch

from . import native
from .cache import SparseConvTensor

_NOT_MEASURED = contextlib.nullcontext()
_PARAMETERS = ("kernel_size", "stride", "padding", "dilation", "output_padding", "subm", "transposed")
_RECORDED_AS = {"gen_pairs": "indice_gen_time", "forward": "time"}


def stage(name: str, layer: Any, tensor: SparseConvTensor) -> contextlib.AbstractContextManager[None]:
    return _measure(name, layer, tensor) if tensor.benchmark or tensor._timer.enable else _NOT_MEASURED


def count_sites(layer: Any, tensor: SparseConvTensor, outputs: int) -> None:
    if tensor.benchmark:
        record = _record(layer, tensor)
        record["num_points"].append(len(tensor.indices))
        record["num_out_points"].append(outputs)


@contextlib.contextmanager
def _measure(name: str, layer: Any, tensor: SparseConvTensor) -> Iterator[None]:
    features = tensor.features

    def now() -> float:
        if tensor.benchmark and features.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter()

    with contextlib.ExitStack() as timers:
        if features.is_cuda:
            if layer_name := getattr(layer, "_sparse_unique_name", ""):  # quantized layers have none
                timers.enter_context(tensor._timer.namespace(layer_name))
            timers.enter_context(tensor._timer.record(name, native.stream_of(features)))
        started = now()
        yield
        if tensor.benchmark:
            _record(layer, tensor)[_RECORDED_AS[name]].append(now() - started)


def _record(layer: Any, tensor: SparseConvTensor) -> Any:
    if layer.name is None:
        raise ValueError("With benchmark=True every sparse layer needs a name. Pass name= when you make it.")
    if layer.name not in tensor.benchmark_record:
        parameters = {name: getattr(layer, name) for name in _PARAMETERS if hasattr(layer, name)}
        if hasattr(layer, "out_channels"):
            kind = "SparseConvolution"
            parameters |= {"input_channels": layer.in_channels, "out_channels": layer.out_channels}
        else:
            kind = type(layer).__name__.rstrip("1234d")
            parameters["channels"] = tensor.features.shape[1]
        series: dict[str, object] = {
            key: [] for key in (*_RECORDED_AS.values(), "num_points", "num_out_points")
        }
        tensor.benchmark_record[layer.name] = series | {"type": kind, "params": parameters}
    return tensor.benchmark_record[layer.name]
