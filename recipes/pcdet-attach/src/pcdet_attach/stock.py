"""Tells OpenPCDet's own kernels from those that a fork changed or added."""

import ast
import hashlib
import json
import os
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import _pcdet_ops_hook

from .version import declared_version

MODULES = tuple(
    _pcdet_ops_hook.PREFIX + name
    for name, ours in _pcdet_ops_hook.MODULES.items()
    if ours.startswith("compat.")
)
"""OpenPCDet's compiled modules."""
NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inl")


class Extension(NamedTuple):
    name: str
    folder: Path
    changed: list[Path]
    """Its sources that OpenPCDet never had."""
    builds: list[Path]
    """The user's own compiled files, for any Python."""

    @property
    def is_stock(self) -> bool:
        return self.name in MODULES and not self.changed


@cache
def _hashes() -> Any:
    return json.loads(Path(__file__).with_name("stock.json").read_bytes())


def digest(path: Path) -> str:
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return hashlib.sha256(text).hexdigest()


def is_stock(root: Path, path: Path) -> bool:
    return digest(path) in _hashes()["stock"].get(os.path.relpath(path, root), ())


def is_version_0_1(root: Path) -> bool:
    """v0.1 has other box conventions under the same function names."""
    old = _hashes()["v0.1"]
    if any((root / name).is_file() and digest(root / name) in old[name] for name in old):
        return True
    # Forks number their versions as they like, so that alone proves nothing.
    return declared_version(root).startswith("0.1.") and (root / "pcdet/models/bbox_heads").is_dir()


def _strings(node: ast.AST) -> list[str]:
    return [n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _declared(root: Path) -> Iterator[tuple[str, list[str]]]:
    """The full name and the listed sources of each extension in setup.py, which is read and never run."""
    try:
        tree = ast.parse((root / "setup.py").read_bytes())
    except (OSError, SyntaxError, ValueError):
        return
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and "ext" in ast.unparse(call.func).lower():
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            given.update(zip(("name", "module"), call.args, strict=False))
            parts = [given.get("module"), given.get("name")]
            name = ".".join(str(part.value) for part in parts if isinstance(part, ast.Constant))
            if name.startswith("pcdet.") and all(part.isidentifier() for part in name.split(".")):
                yield name, [text for text in _strings(call) if text.endswith(NATIVE_SUFFIXES)]


def _native_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name != "build" and not name.startswith(".")]
        yield from (Path(parent, n) for n in names if n.endswith(NATIVE_SUFFIXES) and not n.startswith("."))


@cache
def _listed_sources(root: Path) -> dict[str, list[str]]:
    return {name: [] for name in MODULES} | dict(_declared(root))


def extension_names(root: Path) -> list[str]:
    return [name for name in _listed_sources(root) if root.joinpath(*name.split(".")[:-1]).is_dir()]


def examine(root: Path, name: str) -> Extension:
    *package, last = name.split(".")
    folder = root.joinpath(*package)
    listed = (base / text for text in _listed_sources(root)[name] for base in (folder, root))
    sources = {path for path in (*_native_files(folder), *listed) if path.is_file()}
    builds = sorted({*folder.glob(f"{last}.so"), *folder.glob(f"{last}.*.so")})
    return Extension(name, folder, sorted(path for path in sources if not is_stock(root, path)), builds)


def build_command(root: Path) -> str:
    # Without --force, setuptools keeps what it built for another torch.
    return f"cd {shlex.quote(str(root))} && python setup.py build_ext --inplace --force"


def why_not_stock(root: Path, extension: Extension) -> str:
    if extension.name not in MODULES:
        return "this checkout adds it"
    first, *others = (os.path.relpath(path, root) for path in extension.changed)
    return f"{first}{f' and {len(others)} more differ' if others else ' differs'} from OpenPCDet's"
