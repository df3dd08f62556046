"""Made-up cameras for the scenes: one in KITTI's conventions, and a ring of six in nuScenes'."""

import zlib
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .scenes import Array

KITTI_IMAGE_SHAPE = (48, 128)
_NUSCENES_IMAGE_SHAPE = (135, 240)
_FACING_FORWARD = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
"""From the lidar's axes (forward, left, up) to a camera's (right, down, forward)."""
_KITTI_SETBACK = 6.0
"""Metres behind the lidar, from where the camera sees the whole scene."""


def _intrinsics(height: int, width: int) -> Array:
    """A field of view of 90 degrees."""
    return np.array([[width / 2, 0, width / 2], [0, width / 2, height / 2], [0, 0, 1]])


def _save_noise(path: Path, shape: tuple[int, ...], low: int, high: int, dtype: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.RandomState(zlib.crc32(path.name.encode()))
    Image.fromarray(random.randint(low, high, shape).astype(dtype)).save(path)


def write_kitti_camera(folder: Path, frame: str) -> None:
    projection = np.column_stack([_intrinsics(*KITTI_IMAGE_SHAPE), np.zeros(3)])
    matrices = {f"P{number}": projection for number in range(4)} | {
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": np.column_stack([_FACING_FORWARD, [0, 0, _KITTI_SETBACK]]),
    }
    (folder / "calib").mkdir(parents=True, exist_ok=True)
    lines = (f"{name}: {' '.join(map(str, matrix.ravel()))}\n" for name, matrix in matrices.items())
    (folder / f"calib/{frame}.txt").write_text("".join(lines))
    brightest = 128 if int(frame) % 2 else 256  # a batch norm over two like images would magnify rounding
    _save_noise(folder / f"image_2/{frame}.png", (*KITTI_IMAGE_SHAPE, 3), 1, brightest, np.uint8)
    _save_noise(folder / f"depth_2/{frame}.png", KITTI_IMAGE_SHAPE, 0, 40 * 256, np.uint16)  # in 1/256 m


def kitti_labels(boxes: Array) -> dict[str, Array]:
    """The boxes as that camera sees them."""
    centres = boxes[:, :3] @ _FACING_FORWARD.T + [0, 0, _KITTI_SETBACK]
    length, width, height, heading = boxes[:, 3:7].T
    reach = np.column_stack([length, height, length]) / 2
    corners = centres[:, None] + np.array(list(product((-1, 1), repeat=3))) * reach[:, None]
    projected = corners @ _intrinsics(*KITTI_IMAGE_SHAPE).T
    pixels = np.clip(projected[..., :2] / projected[..., 2:], 0, np.array(KITTI_IMAGE_SHAPE[::-1]) - 1)
    return {
        "location": centres + np.outer(height / 2, [0, 1, 0]),  # of the box's floor
        "dimensions": np.column_stack([length, height, width]),
        "rotation_y": -heading - np.pi / 2,
        "bbox": np.column_stack([pixels.min(axis=1), pixels.max(axis=1)]).astype(np.float32),
        **{name: np.zeros(len(boxes)) for name in ("alpha", "truncated", "occluded", "difficulty")},
    }


def write_nuscenes_cameras(folder: Path) -> dict[str, dict[str, object]]:
    _save_noise(folder / "camera.png", (*_NUSCENES_IMAGE_SHAPE, 3), 0, 256, np.uint8)

    def camera(angle: float) -> dict[str, object]:
        cos, sin = np.cos(angle), np.sin(angle)
        return {
            "data_path": "camera.png",
            "camera_intrinsics": _intrinsics(*_NUSCENES_IMAGE_SHAPE),
            "sensor2lidar_rotation": np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ _FACING_FORWARD.T,
            "sensor2lidar_translation": np.array([0.5 * cos, 0.5 * sin, -0.3]),
            "sensor2ego_rotation": [1, 0, 0, 0],
            "sensor2ego_translation": [0, 0, 0],
        }

    return {f"CAM_{number}": camera(0.1 + number * np.pi / 3) for number in range(6)}
