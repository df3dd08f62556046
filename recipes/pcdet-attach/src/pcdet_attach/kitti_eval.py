"""KITTI evaluation compiles a kernel with numba's CUDA, which can fail after all the training."""

from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from .scope import Scope, filled_by, notice

FILE = "pcdet/datasets/kitti/kitti_object_eval_python/rotate_iou.py"


def supply(scope: Scope) -> None:
    path = scope.root / FILE

    def fill(module: ModuleType) -> None:
        from .stock import is_stock

        if not is_stock(scope.root, path):
            module.__file__ = str(path)
            try:
                return SourceFileLoader(module.__name__, str(path)).exec_module(module)
            except Exception as error:  # numba has many ways to fail
                notice(
                    f"{path} is not OpenPCDet's own, and failed to load ({error!r}). The scores below use "
                    "the plain rotated overlap, without your changes. To stop: PCDET_ATTACH_OFF=kitti-eval"
                )
        from .rotated_overlap import rotate_iou_gpu_eval

        vars(module)["rotate_iou_gpu_eval"] = rotate_iou_gpu_eval
        return None

    def source(name: str) -> ModuleSpec | None:
        return filled_by(name, fill) if path.is_file() else None

    scope.serve(FILE.removesuffix(".py").replace("/", "."), source)
