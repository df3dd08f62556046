"""Additions to spconv's voxelisers. The recipe installs this module as `spconv._voxelisers`."""

import math
from collections.abc import Sequence
from typing import Any


def check_grid(voxel_size: Sequence[float], bounds: Sequence[float]) -> None:
    """`bounds` holds the lowest coordinate on each axis, then the highest."""
    axes = len(voxel_size)
    if len(bounds) == 2 * axes and all(size > 0 for size in voxel_size):
        cells = [float(bounds[axes + axis] - bounds[axis]) / float(voxel_size[axis]) for axis in range(axes)]
        if all(0.5 <= count < 2**31 for count in cells) and math.prod(cells) < 2**63:
            return
    raise ValueError(
        f"Voxels of size {[*map(float, voxel_size)]} do not fit the range {[*map(float, bounds)]}. The "
        "range is all minima, then all maxima. Each axis needs 1 to 2^31 - 1 voxels, and the whole grid "
        "fewer than 2^63."
    )


def picklable(compiled: Any, name: str) -> type:
    """A subclass of a compiled voxeliser whose copies are built afresh from the same settings."""

    class Voxeliser(compiled):  # type: ignore[misc]
        def __init__(
            self,
            vsize_xyz: Sequence[float],
            coors_range_xyz: Sequence[float],
            num_point_features: int,
            max_num_voxels: int,
            max_num_points_per_voxel: int,
        ) -> None:
            check_grid(vsize_xyz, coors_range_xyz)
            limits = (num_point_features, max_num_voxels, max_num_points_per_voxel)
            self._settings = (list(vsize_xyz), list(coors_range_xyz), *limits)
            super().__init__(*self._settings)

        def __getstate__(self) -> dict[str, Any]:
            return dict(vars(self))

        def __setstate__(self, state: dict[str, Any]) -> None:
            super().__init__(*state["_settings"])
            self.__dict__.update(state)

    Voxeliser.__module__, Voxeliser.__name__, Voxeliser.__qualname__ = "spconv.utils", name, name
    return Voxeliser
