"""`pcdet.datasets` imports Argoverse 2 for everyone, and with it av2, pandas and an old kornia."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from typing import Any

from .scope import Scope, holding

MODULE = "pcdet.datasets.argo2.argo2_dataset"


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
        try:
            return getattr(importlib.import_module(MODULE), name)
        except (ImportError, RuntimeError) as error:  # TorchScript raises the latter on a new kornia
            raise ImportError(f"Argoverse 2 needs `pip install av2 kornia==0.6.12`: {error}") from error

    class Deferred:
        """Stands for the dataset's class until it is called, read from or derived from."""

        def __call__(self, *args: object, **kwargs: object) -> object:
            return real("Argo2Dataset")(*args, **kwargs)

        def __getattr__(self, name: str) -> object:
            return real(name) if name.startswith("__") else getattr(real("Argo2Dataset"), name)

        def __mro_entries__(self, bases: object) -> tuple[type]:
            return (real("Argo2Dataset"),)

    def source(name: str) -> ModuleSpec | None:
        return holding(name, Argo2Dataset=Deferred(), __getattr__=real) if deferring else None

    scope.serve(MODULE, source)
    scope.after_import("pcdet.datasets", stop_deferring)
