"""Names that numpy, Python and PyYAML have dropped since the checkout was written."""

import builtins
import collections.abc
from typing import Any

from .scope import Scope

# From numpy's release notes for 1.20 (removed in 1.24) and its migration guide for 2.0.
NUMPY_BUILTINS = {
    "bool": "bool",
    "complex": "complex",
    "float": "float",
    "int": "int",
    "long": "int",
    "object": "object",
    "str": "str",
    "unicode": "str",
}
NUMPY_RENAMED = {
    "Inf": "inf",
    "Infinity": "inf",
    "NAN": "nan",
    "NaN": "nan",
    "PINF": "inf",
    "alltrue": "all",
    "bool8": "bool_",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "infty": "inf",
    "int0": "intp",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "unicode_": "str_",
}


def _numpy_alias(numpy: Any, name: str) -> object:
    if name in NUMPY_BUILTINS:
        return getattr(builtins, NUMPY_BUILTINS[name])
    return getattr(numpy, NUMPY_RENAMED[name]) if name in NUMPY_RENAMED else None


def numpy_aliases(scope: Scope) -> None:
    scope.add_names("numpy", _numpy_alias)


def _abstract_collection(_: object, name: str) -> object:
    return getattr(collections.abc, name) if name in collections.abc.__all__ else None


def _with_default_loader(load: Any) -> collections.abc.Callable[..., object]:
    import yaml

    return lambda stream, Loader=yaml.SafeLoader: load(stream, Loader)


def python_and_yaml(scope: Scope) -> None:
    scope.add_names("collections", _abstract_collection)
    scope.wrap("yaml", "load", _with_default_loader)
