"""The part of spconv 1.x that OpenPCDet used before v0.5, on top of spconv 2."""

import importlib
import sys
from collections.abc import Callable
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


def _in_new_layout(kernel: Any, layer: Any) -> Any:
    """(*kernel, in, out) became (out, *kernel, in), but a 1x1 layer's memory is still read as (in, out)."""
    return (kernel.reshape(layer.weight.shape) if layer.conv1x1 else kernel.movedim(-1, 0)).contiguous()


def _old_layers(model: Any, state: dict[str, Any]) -> dict[str, Any]:
    """The sparse layers whose kernel was saved by spconv 1.x, by the kernel's key."""
    layers = sys.modules.get("spconv.pytorch.conv")
    old = {
        f"{name}.weight": layer
        for name, layer in model.named_modules()
        if layers
        and isinstance(layer, layers.SparseConvolution)
        and getattr(state.get(f"{name}.weight"), "shape", None)
        == (*layer.weight.shape[1:], len(layer.weight))
    }
    # A kernel of shape (3, 3, 3, 3, 3) fits both layouts, so the others decide.
    return old if any(state[key].shape != layer.weight.shape for key, layer in old.items()) else {}


def _moments(optimizer: Any, saved: Any) -> dict[int, dict[str, Any]]:
    """What the saved optimiser holds for each parameter of the live one, by the parameter's `id`."""
    if not (hasattr(optimizer, "param_groups") and isinstance(saved, dict)):
        return {}
    return {
        id(parameter): saved["state"].get(number, {})
        for group, saved_group in zip(optimizer.param_groups, saved.get("param_groups", ()), strict=False)
        for parameter, number in zip(group["params"], saved_group["params"], strict=False)
    }


def _relaying_kernels(usual: Any) -> Callable[..., object]:
    """Old loaders skip kernels of another shape with no error, and new ones scramble the 1x1 kernels."""

    def load(*args: object, **kwargs: object) -> object:
        checkpoint, loader = usual(*args, **kwargs), caller().f_locals
        state = checkpoint.get("model_state") if isinstance(checkpoint, dict) else None
        if not (isinstance(state, dict) and hasattr(loader.get("self"), "named_modules")):
            return checkpoint
        layers = _old_layers(loader["self"], state)
        moments = _moments(loader.get("optimizer"), checkpoint.get("optimizer_state")) if layers else {}
        for key, layer in layers.items():
            of_kernel = moments.get(id(layer.weight), {})
            for name, value in of_kernel.items():
                if getattr(value, "shape", None) == state[key].shape:
                    of_kernel[name] = _in_new_layout(value, layer)
            state[key] = _in_new_layout(state[key], layer)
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
    scope.wrap("torch", "load", _relaying_kernels)
    # Checkouts that know spconv 2 look for the old generators only to tell the versions apart.
    if not (scope.root / "pcdet" / "utils" / "spconv_utils.py").exists():
        generators = {"VoxelGenerator": VoxelGenerator, "VoxelGeneratorV2": VoxelGeneratorV2}
        scope.add_names("spconv.utils", lambda _, name: generators.get(name))
