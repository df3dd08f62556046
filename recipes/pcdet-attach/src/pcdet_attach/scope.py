"""The means by which a fix reaches one checkout's code and nobody else's."""

import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache, reduce, update_wrapper, wraps
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from . import is_installed, parent_checkout

Source = Callable[[str], ModuleSpec | None]
Action = Callable[[Any], object]
Wrapper = Callable[[Any], Callable[..., object]]
_MACHINERY = ("<frozen importlib", f"{Path(__file__).parent}/")


@cache
def notice(message: str) -> None:
    """Says it once a job: workers and the other ranks would only repeat it."""
    if not parent_checkout() and os.environ.get("LOCAL_RANK", "0") == "0":
        print(f"pcdet-env: {message}", file=sys.stderr)


def caller() -> FrameType:
    """The nearest frame that belongs neither to this package nor to the import system."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_MACHINERY):
        frame = frame.f_back
    return frame


def module_name_of(file: str) -> str:
    return file.removesuffix(".py").replace("/", ".")


def version_of(imported: str) -> tuple[int, ...]:
    """The major and minor version of a library."""
    return tuple(map(int, sys.modules[imported].__version__.split(".")[:2]))


class _Filling(Loader):
    def __init__(self, fill: Action) -> None:
        self.fill = fill

    def exec_module(self, module: ModuleType) -> None:
        self.fill(module)


def filled_by(name: str, fill: Action, package: bool = False) -> ModuleSpec:
    return ModuleSpec(name, _Filling(fill), origin="pcdet-env", is_package=package)


def holding(name: str, package: bool = False, **attributes: object) -> ModuleSpec:
    return filled_by(name, lambda module: module.__dict__.update(attributes), package)


class _Following:
    """A module's own loader, with actions to follow the import."""

    def __init__(self, loader: Loader, actions: list[Action]) -> None:
        self.loader, self.actions = loader, actions

    def __getattr__(self, name: str) -> object:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        for action in self.actions:
            action(module)


class Scope:
    """One checkout, and the import finder that serves it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._sources: dict[str, Source] = {}
        self._actions: dict[str, list[Action]] = {}
        self._folders = (f"{root}/", f"{(root / 'pcdet').resolve()}/")
        self._holds = cache(self._is_own_file)

    def _is_own_file(self, name: str) -> bool:
        if name.startswith("<"):  # typed or generated code
            return False
        paths = (os.path.normpath(Path(name).absolute()), os.path.realpath(name))
        return any(path.startswith(self._folders) and not is_installed(path) for path in paths)

    def owns(self, frame: FrameType) -> bool:
        return self._holds(frame.f_code.co_filename)

    def serve(self, name: str, source: Source) -> None:
        """Asks `source` first when `name` is imported; None leaves the import alone."""
        self._sources[name] = source

    def after_import(self, name: str, action: Action) -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(action)

    def add_names(self, module_name: str, look_up: Callable[[Any, str], object]) -> None:
        """Where the module lacks a name, the checkout gets `look_up(module, name)` unless that is None."""

        def extend(module: Any) -> None:
            usual = vars(module).get("__getattr__")

            def missing(name: str) -> object:
                if self.owns(sys._getframe(1)) and (value := look_up(module, name)) is not None:
                    return value
                if usual:
                    return usual(name)
                raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

            module.__getattr__ = missing

        self.after_import(module_name, extend)

    def wrap(
        self,
        module_name: str,
        name: str,
        wrapper: Wrapper,
        when: Callable[[FrameType], bool] = lambda _: True,
    ) -> None:
        """The checkout's code sees `wrapper(module.name)`; all other code sees the very same object as ever.

        Replacing the function itself would put our frames in the way of TorchScript and torch.compile.
        """

        def intercept(module: ModuleType) -> None:
            def stand_in(usual: object) -> object:
                return _StandIn(wrapper(usual), usual, module, name)

            vary(module, name, stand_in, lambda frame: self.owns(frame) and when(frame))

        self.after_import(module_name, intercept)

    def replace(self, file: str, name: str, wrapper: Wrapper) -> None:
        """Puts `wrapper(function)` in the place of a function or `Class.method`, if it is stock."""

        def swap(module: ModuleType) -> None:
            from .stock_code import is_stock

            if is_stock(self.root, file, name):
                *path, last = name.split(".")
                holder = reduce(getattr, path, module)
                usual = getattr(holder, last)
                ours = wraps(usual)(wrapper(usual))
                is_static = isinstance(vars(holder)[last], staticmethod)
                setattr(holder, last, staticmethod(ours) if is_static else ours)

        self.after_import(module_name_of(file), swap)

    def find_usual(self, name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
        """What the finders after this one make of `name`."""
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later if hasattr(finder, "find_spec"))
        return next(filter(None, specs), None)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = self._sources[name](name) if name in self._sources else None
        if name in self._actions:
            spec = spec or self.find_usual(name, path)
            if spec and spec.loader:
                spec.loader = _Following(spec.loader, self._actions[name])  # type: ignore[assignment]
        return spec


def vary(
    module: ModuleType, name: str, change: Callable[[Any], object], when: Callable[[FrameType], bool]
) -> None:
    """Code whose frame passes `when` finds `change(module.name)` in the place of `module.name`."""
    changed, earlier = cache(change), getattr(type(module), name, None)

    def seen_from(frame: FrameType) -> object:
        if name not in vars(module):
            raise AttributeError(name)
        value = earlier.seen_from(frame) if earlier else vars(module)[name]
        return changed(value) if when(frame) else value

    members = {
        name: _PerCaller(name, seen_from),
        # cloudpickle knows modules by their exact type.
        "__reduce__": lambda _: (importlib.import_module, (module.__name__,)),
    }
    module.__class__ = type("module", (type(module),), members)


class _StandIn:
    """A wrapped function. It has the name and signature of the real one, and pickles as the real one."""

    def __init__(self, wrapped: Callable[..., object], usual: Any, module: ModuleType, name: str) -> None:
        update_wrapper(self, usual, updated=())
        self._wrapped, self._place = wrapped, (module, name)

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._wrapped(*args, **kwargs)

    def __reduce__(self) -> tuple[object, tuple[ModuleType, str]]:
        return getattr, self._place


class _PerCaller:
    """A module attribute whose value depends on who reads it."""

    def __init__(self, name: str, seen_from: Callable[[FrameType], object]) -> None:
        self.name, self.seen_from = name, seen_from

    def __get__(self, module: ModuleType | None, owner: type | None = None) -> object:
        return self if module is None else self.seen_from(sys._getframe(1))

    def __set__(self, module: ModuleType, value: object) -> None:
        vars(module)[self.name] = value

    def __delete__(self, module: ModuleType) -> None:
        del vars(module)[self.name]
