"""Serves the checkout's compiled modules: pcdet-ops where the sources are stock, else the user's build."""

import importlib
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .scope import Scope, filled_by, notice


def _become_ours(module: ModuleType) -> None:
    ours = "pcdet_ops.compat." + module.__name__.rpartition(".")[2]
    sys.modules[module.__name__] = importlib.import_module(ours)


class _OwnBuild(ExtensionFileLoader):
    advice = ""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        importlib.import_module("torch")  # loads the libraries that extensions link
        try:
            return super().create_module(spec)
        except ImportError as error:
            raise ImportError(
                f"{self.path} does not load here; it was probably built for another torch ({error}). "
                f"{self.advice}"
            ) from None


def _source(root: Path, name: str) -> ModuleSpec | None:
    from . import stock

    extension = stock.examine(root, name)
    own = PathFinder.find_spec(name, [str(extension.folder)])
    if own and own.origin and not isinstance(own.loader, ExtensionFileLoader):
        return own  # the fork's own Python module of that name
    if extension.is_stock:
        if extension.builds:
            notice(
                f"bypassing the .so files under {root}/pcdet/ops, which may be stale or for another torch: "
                "pcdet-ops serves every module whose sources are stock. PCDET_ATTACH_OFF=ops uses them."
            )
        return filled_by(name, _become_ours)
    advice = (
        f"pcdet-ops cannot stand in for {name}, because {stock.why_not_stock(root, extension)}. "
        f"Build it in this environment:\n    {stock.build_command(root)}"
    )
    if not (own and own.origin):
        # Not ModuleNotFoundError, whose message `from . import x` would replace.
        raise ImportError(advice)
    if any(path.stat().st_mtime > Path(own.origin).stat().st_mtime for path in extension.changed):
        notice(f"{own.origin} is older than its sources. To rebuild: {stock.build_command(root)}")
    own.loader = loader = _OwnBuild(name, own.origin)
    loader.advice = advice
    return own


def supply(scope: Scope) -> None:
    def serve_extensions(_: str) -> ModuleSpec | None:
        from . import stock

        if stock.is_version_0_1(scope.root):
            raise ImportError(f"{scope.root} is now at OpenPCDet v0.1, whose boxes pcdet-ops would misread.")
        for name in stock.extension_names(scope.root):
            scope.serve(name, lambda name: _source(scope.root, name))
        return PathFinder.find_spec("pcdet", [str(scope.root)])

    scope.serve("pcdet", serve_extensions)
