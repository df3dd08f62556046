"""Follows values through a setup.py: where a list of flags ends up, and what text an expression gives."""

import ast
import posixpath
from contextlib import suppress

from pcdet_env.migrate.python_source import Source, string

COMPILE_OPTIONS = {"extra_compile_args", "extra_cflags", "extra_cuda_cflags"}
_OPTIONS = {*COMPILE_OPTIONS, "define_macros", "include_dirs", "library_dirs", "extra_link_args",
            "extra_include_paths", "extra_ldflags"}  # fmt: skip
_DEEPEST = 20


def _is_added_to(source: Source, node: ast.AST) -> bool:
    match source.parent(node):
        case ast.Attribute(attr="append" | "extend"):
            return True
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _through_variable(source: Source, target: ast.AST, seen: set[ast.AST]) -> list[ast.keyword] | None:
    while isinstance(target, ast.Subscript) and string(target.slice):
        target = target.value
    if not isinstance(target, ast.Name):
        return None
    bindings = source.scopes.bindings(target.id, target)
    # The caller sees what is added to an argument, and another module what is added to its list.
    if not bindings or not all(isinstance(binding, ast.Name) for binding in bindings):
        return None
    found: list[ast.keyword] = []
    for name in source.nodes(ast.Name):
        if name.id != target.id or name in seen or source.scopes.bindings(name.id, name) != bindings:
            continue
        seen.add(name)
        use: ast.AST = name
        while isinstance(outer := source.parent(use), ast.Subscript) and string(outer.slice):
            use = outer
        if not _is_added_to(source, use):
            if (further := destinations(source, use, seen)) is None:
                return None
            found += further
    return found


def destinations(source: Source, node: ast.AST, seen: set[ast.AST] | None = None) -> list[ast.keyword] | None:
    """The options of a build that receive this value. None if anything else may look at it."""
    seen = set() if seen is None else seen
    match parent := source.parent(node):
        case ast.keyword(arg=option) if option in _OPTIONS:
            return [parent]
        case ast.keyword(arg="cxx" | "nvcc"):  # dict(cxx=[...])
            return destinations(source, source.parent(parent), seen)
        case ast.List() | ast.Tuple() | ast.Starred() | ast.BinOp(op=ast.Add()):
            return destinations(source, parent, seen)
        case ast.Dict(values=values) if node in values:
            return destinations(source, parent, seen)
        case ast.IfExp(test=test) if node is not test:
            return destinations(source, parent, seen)
        case ast.Assign(targets=[target]) | ast.AugAssign(target=target) | ast.AnnAssign(target=target):
            return _through_variable(source, target, seen)
        case ast.Call(func=ast.Attribute(attr="append" | "extend", value=target)):
            return _through_variable(source, target, seen)
    return None


def _formatted(template: str, parts: list[str]) -> str | None:
    with suppress(LookupError, ValueError, AttributeError):
        return template.format(*parts) if ":" not in template else None
    return None


def text_value(source: Source, node: ast.AST, depth: int = 0) -> str | None:
    """The string that an expression gives, if it is made of literals alone."""

    def values(nodes: list[ast.expr]) -> list[str]:
        found = [text_value(source, each, depth + 1) for each in nodes] if depth < _DEEPEST else [None]
        return [] if None in found else [each or "" for each in found]

    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            match [source.parent(binding) for binding in source.scopes.bindings(name, node)]:
                case [ast.Assign(targets=[ast.Name()], value=value)] if parts := values([value]):
                    return parts[0]
        case ast.FormattedValue(value=value, conversion=-1, format_spec=None) if parts := values([value]):
            return parts[0]
        case ast.JoinedStr(values=pieces) if parts := values(pieces):
            return "".join(parts)
        case ast.BinOp(left=left, op=ast.Add(), right=right) if parts := values([left, right]):
            return "".join(parts)
        case ast.BinOp(left=left, op=ast.Mod(), right=right) if parts := values([left, right]):
            return parts[0].replace("%s", parts[1]) if parts[0].count("%") == parts[0].count("%s") else None
        case ast.Call(func=ast.Attribute(attr="format", value=text), keywords=[]):
            parts = values([text, *node.args])
            return _formatted(parts[0], parts[1:]) if parts else None
        case ast.Call(func=function) if source.meaning(function) == "os.path.join":
            return posixpath.join(*parts) if (parts := values(node.args)) else None
    return None
