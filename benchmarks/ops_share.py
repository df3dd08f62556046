"""The share of a detector's inference on the CPU that is spent in pcdet-ops.

    pixi run attach CHECKOUT
    pixi run -e cpu python benchmarks/ops_share.py CHECKOUT 000008.bin [--models pv_rcnn pointrcnn]

The models are OpenPCDet's KITTI configs with random weights. OMP_NUM_THREADS sets the number of threads.
"""

import argparse
import importlib
import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import _pcdet_ops_hook

REPEATS = 3


def time_the_ops(seconds: dict[str, float]) -> None:
    """From now on, each call of a compiled function adds its time to `seconds`."""

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            start = time.perf_counter()
            result = function(*arguments)
            seconds[function.__name__] += time.perf_counter() - start
            return result

        return call

    for theirs, ours in _pcdet_ops_hook.MODULES.items():
        if ours.startswith("compat."):
            module = importlib.import_module(_pcdet_ops_hook.PREFIX + theirs)
            vars(module).update({name: timed(f) for name, f in vars(module).items() if callable(f)})


def inference_of(name: str, points: Any) -> Callable[[], object]:
    configs, datasets, models = (
        importlib.import_module(f"pcdet.{m}") for m in ("config", "datasets", "models")
    )
    config = configs.cfg_from_yaml_file(f"cfgs/kitti_models/{name}.yaml", configs.EasyDict())
    dataset = datasets.DatasetTemplate(config.DATA_CONFIG, config.CLASS_NAMES, False, Path())
    batch = dataset.collate_batch([dataset.prepare_data({"points": points.copy()})])
    models.load_data_to_gpu(batch)
    model = models.build_network(config.MODEL, len(config.CLASS_NAMES), dataset).eval()
    # With the initial statistics all scores are nearly equal, and the proposals hold no points.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    model(dict(batch))
    model.eval()
    return lambda: model(dict(batch))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("sweep", type=Path, help="a KITTI point cloud")
    parser.add_argument("--models", nargs="+", default=["pv_rcnn", "pointrcnn"])
    options = parser.parse_args()
    points = np.fromfile(options.sweep, np.float32).reshape(-1, 4)
    os.chdir(options.checkout / "tools")  # the configs name their base configs from here
    seconds: dict[str, float] = defaultdict(float)
    time_the_ops(seconds)
    for name in options.models:
        torch.manual_seed(0)
        np.random.seed(0)
        infer = inference_of(name, points)
        seconds.clear()
        start = time.perf_counter()
        for _ in range(REPEATS):
            infer()
        total = time.perf_counter() - start
        parts = ", ".join(f"{op} {spent / total:.1%}" for op, spent in sorted(seconds.items()))
        print(f"{name}, {torch.get_num_threads()} threads: {sum(seconds.values()) / total:.1%} ({parts})")


if __name__ == "__main__":
    main()
