"""The part of spconv 1.x that OpenPCDet used before v0.5, on top of spconv 2."""

import importlib
import sys
from typing import Any

from .scope import Scope, caller

LAYER_PREFIXES = (
    "Sparse",
    "SubM",
    "ToDense",
    "RemoveGrid",
    "AddTable",
    "ConcatTable",
    "JoinTable",
    "Identity",
)


class VoxelGenerator:
    def __init__(self, voxel_size: Any, point_cloud_range: Any, max_num_points: int, max_voxels: int = 20000):
        self._settings = {
            "vsize_xyz": [float(size) for size in voxel_size],
            "coors_range_xyz": [float(bound) for bound in point_cloud_range],
            "max_num_points_per_voxel": max_num_points,
            "max_num_voxels": max_voxels,
        }
        self._by_width: dict[int, Any] = {}  # spconv 2 must know the number of features in advance

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_by_width": {}}  # spawned loaders pickle the dataset

    def generate(self, points: Any) -> Any:
        width = points.shape[1]
        if width not in self._by_width:
            generator = importlib.import_module("spconv.utils").Point2VoxelCPU3d
            self._by_width[width] = generator(num_point_features=width, **self._settings)
        points = points.astype("float32", order="C", copy=False)
        view = importlib.import_module("cumm.tensorview").from_numpy(points)
        return tuple(part.numpy() for part in self._by_width[width].point_to_voxel(view))


class VoxelGeneratorV2(VoxelGenerator):
    def generate(self, points: Any) -> Any:
        parts = super().generate(points)
        named = zip(("voxels", "coordinates", "num_points_per_voxel"), parts, strict=True)
        return {**dict(named), "voxel_num": len(parts[0])}


def _layer(_: object, name: str) -> object:
    if not name.startswith(LAYER_PREFIXES):
        return None
    return getattr(importlib.import_module("spconv.pytorch"), name, None)


def _relaying_kernels(usual: Any) -> object:
    """The old loader skips weights of another shape with no error, which leaves the backbone untrained."""

    def load(*args: object, **kwargs: object) -> object:
        checkpoint = usual(*args, **kwargs)
        model, layers = caller().f_locals.get("self"), sys.modules.get("spconv.pytorch.conv")
        if not (layers and hasattr(model, "named_modules") and isinstance(checkpoint, dict)):
            return checkpoint
        state = checkpoint.get("model_state", {})
        for name, layer in model.named_modules():  # type: ignore[union-attr]
            saved = state.get(f"{name}.weight")
            if isinstance(layer, layers.SparseConvolution) and saved is not None:
                moved = saved.movedim(-1, 0)  # (*kernel, in, out) became (out, *kernel, in)
                if saved.shape != layer.weight.shape == moved.shape:
                    state[f"{name}.weight"] = moved.contiguous()
                    # The optimiser's moments have the old layout too.
                    for moments in (checkpoint.get("optimizer_state") or {}).get("state", {}).values():
                        for key, value in moments.items():
                            if getattr(value, "shape", None) == saved.shape:
                                moments[key] = value.movedim(-1, 0).contiguous()
        return checkpoint

    return load


def emulate(scope: Scope) -> None:
    def allow_assignment(core: Any) -> None:
        usual = core.SparseConvTensor.features

        def assign(tensor: Any, features: object) -> None:
            if scope.owns(sys._getframe(1)):
                tensor._features = features
            else:
                usual.fset(tensor, features)

        core.SparseConvTensor.features = usual.setter(assign)

    scope.add_names("spconv", _layer)
    scope.after_import("spconv.pytorch.core", allow_assignment)
    # Checkouts that know spconv 2 look for the old generators only to tell the versions apart.
    if not (scope.root / "pcdet" / "utils" / "spconv_utils.py").exists():
        generators = {"VoxelGenerator": VoxelGenerator, "VoxelGeneratorV2": VoxelGeneratorV2}
        scope.add_names("spconv.utils", lambda _, name: generators.get(name))
        scope.wrap("torch", "load", _relaying_kernels)
