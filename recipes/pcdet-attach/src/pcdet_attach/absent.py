"""Lets a module be imported without a library that only a few of its functions use."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

from .scope import Scope, module_name_of

_TORCHVISION_USERS = (
    "pcdet/datasets/processor/data_processor.py",
    "pcdet/models/backbones_3d/focal_sparse_conv/SemanticSeg/sem_deeplabv3.py",
)


class _Absent(ModuleType):
    """Stands for a library and for all that is in it, until something is called."""

    def __getattr__(self, name: str) -> "_Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        return _Absent(f"{self.__name__}.{name}", self.__doc__)

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise ImportError(self.__doc__)


class _Loader(SourceFileLoader):
    stand_ins: dict[str, ModuleType]

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.update(self.stand_ins)
        try:
            super().exec_module(module)
        finally:
            for name in self.stand_ins:
                del sys.modules[name]


def is_absent(name: str) -> bool:
    package = name.partition(".")[0]
    return package not in sys.modules and find_spec(package) is None


def doing_without(scope: Scope, libraries: Sequence[str], advice: str, name: str) -> ModuleSpec | None:
    """The module `name`, which alone sees a stand-in for each of `libraries` that is not installed."""
    spec = scope.find_usual(name, sys.modules[name.rpartition(".")[0]].__path__)
    if spec and spec.origin and (absent := list(filter(is_absent, libraries))):
        spec.loader = loader = _Loader(name, spec.origin)
        loader.stand_ins = {library: _Absent(library, advice) for library in absent}
    return spec


def spare_torchvision(scope: Scope) -> None:
    advice = "The models that use a camera need torchvision. Install the one that was built for your torch."
    for file in _TORCHVISION_USERS:
        scope.serve(module_name_of(file), partial(doing_without, scope, ["torchvision"], advice))
