"""Chooses the fastest of cumm's kernels for each kind of product, and keeps the choice on disk.

Each choice is one small file, put in place by a rename. Processes that tune at the same time therefore need
no lock: the last to finish wins, and any of their choices is valid.
"""

import contextlib
import hashlib
import json
import math
import os
import re
import uuid
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cumm import tensorview as tv
from spconv import core_cc
from spconv.algo import CONV_CPP
from spconv.constants import SPCONV_BWD_SPLITK
from spconv.core_cc.csrc.sparse.convops import ConvTuneResult

Arch = tuple[int, int]
arch_of = cache(torch.cuda.get_device_capability)
FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT = range(3)  # cumm's ConvOpType
TV_DTYPES = {torch.float32: tv.float32, torch.float16: tv.float16, torch.bfloat16: tv.bfloat16}
_FORMAT = 1
_CHANNELS_LAST = _NOT_INTERLEAVED = 1
_TIMED_RUNS = 3
_NEVER_READ = 256  # the address of tensors that only carry a shape and a type


class Problem(NamedTuple):
    """Products that are alike enough to share a kernel."""

    operation: int
    dtype: torch.dtype
    fast_math: bool  # TF32 for float32; sums kept in float16 for float16
    out_channels: int
    offsets: int
    in_channels: int
    rows: int  # a power of 4
    mask_width: int  # the rows in a tile of the forward kernel, for the weight's gradient only


class Kernel(NamedTuple):
    choice: Any  # spconv's ConvTuneResult
    name: str
    tile_rows: int
    splits: int  # blocks that share each sum over the rows
    workspace_bytes: int


_chosen: dict[tuple[int, Problem], Kernel] = {}


def size_class(rows: int) -> int:
    return 1 << (max(rows, 1024).bit_length() // 2 * 2)


def chosen(device: int, problem: Problem) -> Kernel | None:
    return _chosen.get((device, problem))


def choose(device: int, problem: Problem, run: Callable[[Kernel], None]) -> Kernel:
    """`run` starts a kernel on a real example of the problem."""
    kernels = candidates(problem, arch_of(device))
    if not kernels:
        raise RuntimeError(
            f"This build of spconv has no kernel for a GPU of compute capability {arch_of(device)}. "
            "Build it again for this GPU."
        )
    path = _folder(device) / ("-".join(map(str, problem)) + ".json")
    kernel = load(path, kernels)
    if kernel is None:
        kernel = _fastest(kernels, run)
        save(path, kernel)
    _chosen[device, problem] = kernel
    return kernel


@cache
def has_kernels(arch: Arch, dtype: torch.dtype, out_channels: int, in_channels: int) -> bool:
    """Those for bfloat16 need compute capability 8.0, and channels in multiples of 8."""
    problem = Problem(FORWARD, dtype, False, out_channels, 1, in_channels, 1024, mask_width=64)
    operations = (FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT)
    return all(candidates(problem._replace(operation=operation), arch) for operation in operations)


def candidates(problem: Problem, arch: Arch) -> list[Kernel]:
    outs, offsets, ins = problem.out_channels, problem.offsets, problem.in_channels
    shapes = ([1, ins], [1, offsets, ins], [1, outs])
    operands = (tv.from_blob(_NEVER_READ, shape, TV_DTYPES[problem.dtype], -1) for shape in shapes)
    offered = CONV_CPP.get_all_available(
        *operands,
        *[_CHANNELS_LAST] * 3,
        *[_NOT_INTERLEAVED] * 3,
        arch,
        problem.operation,
        problem.mask_width,
        auto_fp32_accum=False,
        fp32_accum=False,  # it ignores both
        use_tf32=problem.fast_math,
    )
    splits = {1}
    if problem.operation == WEIGHT_GRADIENT:
        splits = {*SPCONV_BWD_SPLITK, *(max(problem.rows // share, 1) for share in (1024, 2048, 4096))}

    def kernel(description: Any, count: int) -> Kernel:
        sizes = (problem.rows, ins, outs, offsets)
        workspace = CONV_CPP.query_workspace_size(description, count, problem.operation, *sizes)
        choice = ConvTuneResult(description, arch, count)
        return Kernel(choice, str(description), description.tile_shape[0], count, workspace)

    return [
        kernel(description, count)
        for count in sorted(splits, reverse=True)
        for description in offered
        if problem.fast_math or description.dacc == tv.float32
    ]


def load(path: Path, kernels: list[Kernel]) -> Kernel | None:
    """A file that is missing, damaged or of another format only means that we tune again."""
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return next((kernel for kernel in kernels if _record(kernel) == stored), None)


def save(path: Path, kernel: Kernel) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):  # a read-only home must not stop training
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps(_record(kernel)))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _record(kernel: Kernel) -> dict[str, object]:
    return {"format": _FORMAT, "kernel": kernel.name, "splits": kernel.splits}


@cache
def _folder(device: int) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.path.expanduser(os.environ.get("SPCONV_CACHE_DIR") or f"{caches}/spconv")  # noqa: PTH111
    gpu = re.sub(r"\W+", "-", torch.cuda.get_device_name(device))
    build = hashlib.sha256(Path(core_cc.__file__).read_bytes()).hexdigest()[:12]
    return Path(root, f"{gpu}-{build}")


def _fastest(kernels: list[Kernel], run: Callable[[Kernel], None]) -> Kernel:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def milliseconds(kernel: Kernel) -> float:
        start.record()
        run(kernel)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    best, best_time = kernels[0], math.inf
    own_best: dict[str, float] = {}
    starved: set[str] = set()  # fewer splits have begun to leave the GPU idle, and fewer still would be worse
    for kernel in kernels:
        if kernel.name in starved:
            continue
        if kernel.name not in own_best:
            run(kernel)  # the first start loads it
        time = milliseconds(kernel)
        if time < 1.5 * best_time:
            time = min(time, *(milliseconds(kernel) for _ in range(_TIMED_RUNS - 1)))
        if time < best_time:
            best, best_time = kernel, time
        own_best[kernel.name] = min(time, own_best.get(kernel.name, math.inf))
        if time > 1.5 * own_best[kernel.name]:
            starved.add(kernel.name)
    return best
