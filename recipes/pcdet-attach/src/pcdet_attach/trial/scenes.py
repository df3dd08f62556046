"""Made-up scenes: a flat ground, and boxes filled with points. They are the same on every machine."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

Array = Any

_SIZES = np.array([[3.9, 1.6, 1.56], [0.8, 0.6, 1.73], [1.76, 0.6, 1.73]])
"""A car, a pedestrian and a cyclist. The classes of a config take these in turn."""
_PLACES = np.array(list(product((-4.2, 0, 4.2), repeat=2)))
"""Metres from the middle of the scene, far enough apart for most boxes not to touch."""
_OBJECTS, _POINTS_PER_OBJECT, _GROUND_POINTS = 6, 100, 800


@dataclass(frozen=True)
class Scene:
    names: Array
    boxes: Array
    """[N, 9]: x, y, z, length, width, height, heading, and the speed in x and y."""
    object_points: Array
    """[N, P, 6], about each box's centre: x, y, z, intensity, elongation and time."""
    ground_points: Array

    @property
    def points(self) -> Array:
        placed = self.object_points + np.pad(self.boxes[:, None, :3], ((0, 0), (0, 0), (0, 3)))
        return np.concatenate([*placed, self.ground_points]).astype(np.float32)

    @property
    def point_counts(self) -> Array:
        return np.full(len(self.names), _POINTS_PER_OBJECT)


def ground_height(limits: Array) -> float:
    """Waymo's origin is on the road, and the other datasets' in the lidar on the roof."""
    return 0.0 if limits[2] > -2.5 else -1.7


def _with_features(random: Any, xyz: Array) -> Array:
    rows = xyz.shape[:-1]
    return np.concatenate([xyz, random.rand(*rows, 2), np.zeros((*rows, 1))], axis=-1).astype(np.float32)


def _scene(random: Any, class_names: list[str], first_class: int, limits: Array) -> Scene:
    classes = (first_class + np.arange(_OBJECTS)) % len(class_names)
    sizes = _SIZES[classes % len(_SIZES)] * random.uniform(0.9, 1.1, (_OBJECTS, 3))
    middle, ground = (limits[:2] + limits[3:5]) / 2, ground_height(limits)
    places = middle + random.permutation(_PLACES)[:_OBJECTS] + random.uniform(-0.2, 0.2, (_OBJECTS, 2))
    headings, speeds = random.uniform(-3, 3, _OBJECTS), random.uniform(-1, 1, (_OBJECTS, 2))
    boxes = np.column_stack([places, ground + sizes[:, 2] / 2, sizes, headings, speeds])

    inside = random.uniform(-0.48, 0.48, (_OBJECTS, _POINTS_PER_OBJECT, 3)) * sizes[:, None]
    turned = (inside[..., 0] + 1j * inside[..., 1]) * np.exp(1j * headings[:, None])
    objects = np.stack([turned.real, turned.imag, inside[..., 2]], axis=-1)
    road = random.uniform([*limits[:2], ground - 0.1], [*limits[3:5], ground], (_GROUND_POINTS, 3))
    names = np.array(class_names)[classes]
    return Scene(
        names, boxes.astype(np.float32), _with_features(random, objects), _with_features(random, road)
    )


def make(class_names: list[str], limits: Array, seed: int) -> list[Scene]:
    """Enough scenes to hold every class, and at least two."""
    random = np.random.RandomState(seed)  # unlike numpy's newer generators, it never changes its numbers
    count = max(2, math.ceil(len(class_names) / _OBJECTS))
    return [_scene(random, class_names, index * _OBJECTS, np.array(limits, float)) for index in range(count)]


def near(boxes: Array, random: Any) -> Array:
    """What a first stage might predict for these boxes. The 3D IoU is from about 0.3 to 0.95."""
    error = random.uniform(0.02, 0.35, (len(boxes), 1)) * random.uniform(-1, 1, (len(boxes), 7))
    found = boxes.copy()
    found[:, :3] += error[:, :3] * boxes[:, 4:5]
    found[:, 3:6] *= 1 + error[:, 3:6]
    found[:, 6] += error[:, 6]
    return found
