"""Tells OpenPCDet's own Python from a fork's. Comments, docstrings, quotes and spacing do not count."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


def _is_remark(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _meaning(node: object) -> object:
    """The syntax tree as lists. Unlike `ast.dump`, it omits the empty fields that each new Python adds."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_remark(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = sorted((name, _meaning(value)) for name, value in ast.iter_fields(node))
        return [type(node).__name__, *(field for field in fields if field[1] not in (None, []))]
    return node


def digest(source: bytes, name: str = "") -> str | None:
    """Of the function or class `name` (`Class.method`), or of the whole file. None if there is none such."""
    try:
        node: Any = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    for part in filter(None, name.split(".")):
        found = [child for child in node.body if isinstance(child, _DEFINITIONS) and child.name == part]
        if not found:
            return None
        node = found[-1]
    return hashlib.sha256(json.dumps(_meaning(node)).encode()).hexdigest()[:20]


@cache
def _digests() -> Any:
    return json.loads(Path(__file__).with_name("stock_code.json").read_bytes())["stock"]


def is_stock(root: Path, file: str, name: str = "") -> bool:
    """Whether OpenPCDet ever had this text of `name` in `file`, which is relative to the checkout."""
    path = root / file
    return path.is_file() and digest(path.read_bytes(), name) in _digests().get(file, {}).get(name, ())
