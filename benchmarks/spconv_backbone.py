"""Time a SECOND-style backbone on a KITTI sweep, in inference and in training. Needs a GPU.

Usage: python spconv_backbone.py SWEEP.bin [STOCK]

STOCK is a folder holding another cumm and spconv, such as the stock/site of `bench-build --keep`.
The two builds then take turns, and the last word of each line is their time over ours.
"""

import os
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple


class Workload(NamedTuple):
    training: bool
    batch: int
    float16: bool = False


WORKLOADS = {
    "inference, batch 1, float32": Workload(training=False, batch=1),
    "training, batch 4, float32": Workload(training=True, batch=4),
    "training, batch 4, float16": Workload(training=True, batch=4, float16=True),
    "training, batch 32, float32": Workload(training=True, batch=32),
}
ROUNDS, STEPS = 20, 5
VOXEL, EXTENT, GRID = [0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], [41, 1600, 1408]


def backbone() -> Any:
    import spconv.pytorch as spconv
    from torch import nn

    convolutions = [spconv.SubMConv3d(c, 16, 3, bias=False, indice_key="0") for c in (4, 16)]
    for level, (before, after) in enumerate(((16, 32), (32, 64), (64, 64)), 1):
        convolutions.append(spconv.SparseConv3d(before, after, 3, 2, 1, bias=False))
        convolutions += [
            spconv.SubMConv3d(after, after, 3, bias=False, indice_key=str(level)) for _ in range(2)
        ]
    convolutions.append(spconv.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))
    layers = [
        layer for conv in convolutions for layer in (conv, nn.BatchNorm1d(conv.out_channels), nn.ReLU())
    ]
    return spconv.SparseSequential(*layers)


def serve(sweep: str) -> None:
    """Answer each workload named on stdin with the milliseconds of one step."""
    import numpy as np
    import spconv.pytorch as spconv
    import torch
    from spconv.algo import CONV_CPP, GEMM_CPP
    from spconv.pytorch.utils import PointToVoxel

    points = torch.from_numpy(np.fromfile(sweep, np.float32).reshape(-1, 4))
    voxels, sites, counts = PointToVoxel(VOXEL, EXTENT, 4, 40_000, 5)(points)
    features, sites = (voxels.sum(1) / counts[:, None]).cuda(), sites.cuda()
    model = backbone().cuda()
    for line in sys.stdin:
        training, batch, float16 = WORKLOADS[line.strip()]
        all_features = features.repeat(batch, 1)
        indices = torch.cat([torch.nn.functional.pad(sites, (1, 0), value=frame) for frame in range(batch)])
        model.train(training)
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(STEPS):
            with torch.autocast("cuda", enabled=float16), torch.set_grad_enabled(training):
                out = model(spconv.SparseConvTensor(all_features, indices, GRID, batch))
            if training:
                out.features.float().square().mean().backward()
        torch.cuda.synchronize()
        assert not CONV_CPP._nvrtc_caches and not GEMM_CPP._nvrtc_caches, "a kernel was compiled at run time"
        print((time.perf_counter() - started) / STEPS * 1000, flush=True)


def ask(worker: "subprocess.Popen[str]", workload: str) -> float:
    assert worker.stdin and worker.stdout
    print(workload, file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main(sweep: str, stock: str | None = None) -> None:
    paths = {"ours": os.environ.get("PYTHONPATH", "")}
    if stock:
        paths["stock"] = os.pathsep.join([stock, paths["ours"]])
    workers = {
        name: subprocess.Popen(
            [sys.executable, __file__, "--serve", sweep],
            env=os.environ | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for name, path in paths.items()
    }
    for workload in WORKLOADS:
        # The first round chooses the kernels.
        first, *rounds = ([ask(worker, workload) for worker in workers.values()] for _ in range(1 + ROUNDS))
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        times = ", ".join(
            f"{name} {median:.2f} ms after {(start - median) * STEPS / 1000:.1f} s of warming up"
            for name, median, start in zip(workers, medians, first, strict=True)
        )
        print(
            f"{workload}: {times}" + (f", speed-up {medians[1] / medians[0]:.2f}" if stock else ""),
            flush=True,
        )
    for worker in workers.values():
        worker.communicate()


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2])
    else:
        main(*sys.argv[1:])
