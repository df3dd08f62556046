"""`pcdet.datasets` imports Argoverse 2 for everyone, and with it av2, pandas and an old kornia.

Only its preparation and evaluation use av2 and pandas, and nothing calls the part that needs the old kornia.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any

from .absent import doing_without, is_absent
from .scope import Scope, holding, notice

MODULE = "pcdet.datasets.argo2.argo2_dataset"
_ROTATIONS = "pcdet.datasets.argo2.argo2_utils.so3"
_NEEDS_AV2 = "Preparing and evaluating Argoverse 2 need `pip install av2`."
_LIBRARIES = ("av2", "av2.utils", "av2.utils.io", "pandas")


def _cannot_be_scripted(frame: FrameType) -> bool:
    """TorchScript looks up every name at once, and kornia 0.7 dropped one that an unused function has."""
    conversions = sys.modules.get("kornia.geometry.conversions")
    return frame.f_globals.get("__name__") == _ROTATIONS and not hasattr(conversions, "QuaternionCoeffOrder")


def defer(scope: Scope) -> None:
    deferring = True

    def stop_deferring(_: object = None) -> None:
        """From here on, an import of the module gets the real one."""
        nonlocal deferring
        # The program may have put a stand-in of its own there.
        if isinstance(getattr(sys.modules.get(MODULE), "__dict__", {}).get("Argo2Dataset"), Deferred):
            del sys.modules[MODULE]
            vars(sys.modules["pcdet.datasets.argo2"]).pop("argo2_dataset", None)
        deferring = False

    def real(name: str) -> Any:
        if name.startswith("__"):  # asked by the import system and by inspect
            raise AttributeError(name)
        stop_deferring()
        return getattr(importlib.import_module(MODULE), name)

    class Deferred:
        """Stands for the dataset's class until it is called, read from or derived from."""

        def __call__(self, *args: object, **kwargs: object) -> object:
            return real("Argo2Dataset")(*args, **kwargs)

        def __getattr__(self, name: str) -> object:
            return real(name) if name.startswith("__") else getattr(real("Argo2Dataset"), name)

        def __mro_entries__(self, bases: object) -> tuple[type]:
            return (real("Argo2Dataset"),)

    def source(name: str) -> ModuleSpec | None:
        if deferring:
            return holding(name, Argo2Dataset=Deferred(), __getattr__=real)
        if is_absent("av2"):
            notice(f"av2 is not installed. Training does without it. {_NEEDS_AV2}")
        return doing_without(scope, _LIBRARIES, _NEEDS_AV2, name)

    scope.serve(MODULE, source)
    scope.wrap("torch.jit", "script", lambda _: lambda function: function, when=_cannot_be_scripted)
    scope.after_import("pcdet.datasets", stop_deferring)
