"""From 0.7 on, kornia's focal loss keeps the class axis and weighs class 0 differently.

CaDDN takes that axis for the image's rows, and trains on a depth loss 160 times too small with no error.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .scope import Scope, module_name_of, notice, version_of

_FOLDER = "pcdet/models/backbones_3d/vfe/image_vfe_modules/ffn/ddn_loss"
LOSS_FILE, BALANCER_FILE = f"{_FOLDER}/ddn_loss.py", f"{_FOLDER}/balancer.py"
_ADVICE = (
    "kornia 0.7 and later keep the class axis. This checkout has changed DDNLoss, so pcdet-env left it "
    "alone. Use pcdet_attach.focal_loss.PixelFocalLoss(alpha, gamma) in the place of kornia's FocalLoss."
)


def _is_kornia_new() -> bool:
    return "kornia" in sys.modules and version_of("kornia") >= (0, 7)


def _keeps_class_axis(loss: Any) -> bool:
    is_kornias = (type(loss).__module__, type(loss).__name__) == ("kornia.losses.focal", "FocalLoss")
    return is_kornias and loss.reduction == "none" and _is_kornia_new()


def _with_pixel_loss(usual: Any) -> Callable[..., object]:
    def __init__(self: Any, *args: object, **kwargs: object) -> None:
        usual(self, *args, **kwargs)
        if _keeps_class_axis(getattr(self, "loss_func", None)):
            from .focal_loss import PixelFocalLoss

            self.loss_func = PixelFocalLoss(self.loss_func.alpha, self.loss_func.gamma)

    return __init__


def _refusing_class_axis(usual: Any) -> Callable[..., object]:
    def forward(self: object, loss: Any, *args: object, **kwargs: object) -> object:
        if loss.ndim != 3:
            raise ValueError(
                f"CaDDN's depth loss is {tuple(loss.shape)}, and must be (batch, height, width): {_ADVICE}"
            )
        return usual(self, loss, *args, **kwargs)

    return forward


def restore(scope: Scope) -> None:
    def mend(_: ModuleType) -> None:
        from .stock_code import is_stock

        # A changed `forward` may already expect the class axis.
        if all(is_stock(scope.root, LOSS_FILE, f"DDNLoss.{name}") for name in ("__init__", "forward")):
            scope.replace(LOSS_FILE, "DDNLoss.__init__", _with_pixel_loss)
        elif _is_kornia_new() and not is_stock(scope.root, BALANCER_FILE, "Balancer.forward"):
            notice(f"if you train CaDDN, check that its depth loss is (batch, height, width): {_ADVICE}")

    scope.after_import(module_name_of(LOSS_FILE), mend)
    scope.replace(BALANCER_FILE, "Balancer.forward", _refusing_class_axis)
