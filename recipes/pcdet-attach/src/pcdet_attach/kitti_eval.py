"""KITTI's and ONCE's evaluation compile a kernel with numba's CUDA, which can fail after all the training."""

from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from .scope import Scope, filled_by, module_name_of, notice

FILES = (
    "pcdet/datasets/kitti/kitti_object_eval_python/rotate_iou.py",
    "pcdet/datasets/once/once_eval/iou_utils.py",
)


def _fill(root: Path, file: str, module: ModuleType) -> None:
    from .stock_code import is_stock

    if not is_stock(root, file):
        module.__file__ = path = str(root / file)
        try:
            return SourceFileLoader(module.__name__, path).exec_module(module)
        except Exception as error:  # numba has many ways to fail
            notice(
                f"{path} is not OpenPCDet's own, and failed to load ({error!r}). The scores below use "
                "the plain rotated overlap, without your changes. To stop: PCDET_ATTACH_OFF=kitti-eval"
            )
    from .rotated_overlap import rotate_iou_gpu_eval

    vars(module)["rotate_iou_gpu_eval"] = rotate_iou_gpu_eval
    return None


def _source(root: Path, file: str, name: str) -> ModuleSpec | None:
    return filled_by(name, partial(_fill, root, file)) if (root / file).is_file() else None


def supply(scope: Scope) -> None:
    for file in FILES:
        scope.serve(module_name_of(file), partial(_source, scope.root, file))
