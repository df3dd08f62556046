"""Crops a loaded config to a small scene and lowers its counts. Its layers and losses are kept."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

_SIDE = 12.8
"""The least side of the scene, in metres."""
_STRIDE = 16
"""The dense backbones halve the grid up to four times."""
_IMAGE_SHAPE, _IMAGE_STRIDE = [32, 96], 8

_CAPS = {
    "MAX_OBJ_PER_SAMPLE": 32,
    "NMS_POST_MAXSIZE": 16,
    "NMS_PRE_MAXSIZE": 256,
    "NPOINTS": 128,
    "NUM_KEYPOINTS": 256,
    "NUM_POINTS": 1024,
    "NUM_PROPOSALS": 32,
    "ROI_PER_IMAGE": 8,
    "SAMPLED_INTERVAL": 1,
}
_GRID_SHAPES = ("INPUT_SHAPE", "sparse_shape", "output_shape")
_WEIGHT_FILES = {"IMG_PRETRAIN": [], "pretrained_path": ["classifier.4.weight", "classifier.4.bias"]}
"""What each must hold. CaDDN compares the shape of that layer with its own, and then drops it."""


def _sections(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _sections(child)


def _capped(value: Any, cap: int) -> Any:
    if isinstance(value, dict):
        return {key: _capped(item, cap) for key, item in value.items()}
    if isinstance(value, list):
        return [_capped(item, cap) for item in value]
    return min(value, cap) if isinstance(value, int) else value


def _crop(config: Any) -> None:
    sizes = (step.VOXEL_SIZE[:2] for step in config.DATA_CONFIG.DATA_PROCESSOR if "VOXEL_SIZE" in step)
    voxel = next(sizes, [0.1, 0.1])
    cells = [_STRIDE * math.ceil(round(_SIDE / size) / _STRIDE) for size in voxel]
    limits = list(config.DATA_CONFIG.POINT_CLOUD_RANGE)
    for axis in (0, 1):
        side = round(cells[axis] * voxel[axis], 6)
        limits[axis] = max(limits[axis], -side / 2)  # KITTI's range starts at the car
        limits[axis + 3] = limits[axis] + side
    config.DATA_CONFIG.POINT_CLOUD_RANGE = limits
    for section in _sections(config.MODEL):
        for key in section.keys() & _GRID_SHAPES:
            section[key] = [*cells, *section[key][2:]]
        for axis, key in enumerate(("XBOUND", "YBOUND")):
            if key in section:
                step = section[key][2]
                # BEVFusion truncates the number of cells, which must not round down.
                section[key] = [limits[axis], limits[axis + 3] + step / 100, step]


def shrink(config: Any, folder: Path) -> None:
    _crop(config)
    for section in _sections([config.DATA_CONFIG, config.MODEL]):
        for key in section.keys() & _CAPS:
            section[key] = _capped(section[key], _CAPS[key])
        for key in section.keys() & {"FINAL_DIM", "IMAGE_SIZE"}:
            section[key] = _IMAGE_SHAPE
        if "FEATURE_SIZE" in section:
            section["FEATURE_SIZE"] = [side // _IMAGE_STRIDE for side in _IMAGE_SHAPE]
        # A training job may be using /dev/shm under the same name, and the sampler deletes it there.
        if "USE_SHARED_MEMORY" in section:
            section["USE_SHARED_MEMORY"] = False
        if "INIT_CFG" in section:
            section["INIT_CFG"] = None
        for key in section.keys() & _WEIGHT_FILES:
            section[key] = str(folder / f"{key}.pth")
            torch.save({name: torch.zeros(0) for name in _WEIGHT_FILES[key]}, section[key])
