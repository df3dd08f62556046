"""Rules for the names that numpy, Python, PyYAML and torch have dropped."""

import ast
import collections.abc
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pcdet_attach.old_names import NUMPY_BUILTINS, NUMPY_RENAMED
from pcdet_env.migrate.findings import Finding, by_hand, edit
from pcdet_env.migrate.project import Project
from pcdet_env.migrate.python_source import Source, string

_NUMPY, _OLD = "numpy-alias-removed", "old-python-code"
_ALIASES = NUMPY_BUILTINS | NUMPY_RENAMED
_NUMPY_TYPES = {"bool": "bool_", "complex": "complex128", "float": "float64", "int": "int_"}
# numpy 2 brought these back as its own types, which equal the builtins only when used as a dtype.
_BACK_IN_NUMPY_2 = ("bool", "long")
_ABSTRACT = frozenset(collections.abc.__all__)
# The values that torch._six had under Python 3.
_SIX_VALUES = {
    "PY2": "False",
    "PY3": "True",
    "PY37": "True",
    "int_classes": "int",
    "string_classes": "(str, bytes)",
}
_SIX_IMPORTS = {
    "inf": "from math import inf",
    "nan": "from math import nan",
    "container_abcs": "import collections.abc",
}
_ALIAS_NAMES = "|".join(_ALIASES)
WORTH_READING = (
    rf"\.(?:{_ALIAS_NAMES})\b(?!\(\))|from numpy import|\b(?:{'|'.join(sorted(_ABSTRACT))})\b|_six|yaml"
)


def _patches(source: Source) -> Iterator[tuple[str, str]]:
    """What the file sets on other modules, such as ("numpy.float", "np.float32")."""
    for node in source.nodes(ast.Attribute):
        if not isinstance(node.ctx, ast.Load):
            value = getattr(source.parent(node), "value", None)
            yield from ((name, ast.unparse(value) if value else "") for name in source.meanings(node) if name)
    for call in source.nodes(ast.Call):
        match call:
            case ast.Call(func=ast.Name(id="setattr"), args=[owner, key, value]) if source.meaning(owner):
                yield f"{source.meaning(owner)}.{string(key) or '*'}", ast.unparse(value)


@lru_cache(maxsize=1)
def _patched_aliases(project: Project) -> dict[str, Path]:
    """The aliases of numpy to which some file gives a meaning of its own."""
    found = {}
    for path in project.mentioning("numpy", (".py",)):
        if re.search(rf"\.(?:{_ALIAS_NAMES})\s*=(?!=)|setattr\(\s*n\w*p", project.text(path)):
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                for name, value in _patches(Source(project.text(path), path)):
                    if value != NUMPY_BUILTINS.get(name.removeprefix("numpy.")):
                        found[name] = path
    return found


def _is_dtype(source: Source, node: ast.expr) -> bool:
    match source.parent(node):
        case ast.keyword(arg="dtype"):
            return True
        case ast.Call(func=ast.Attribute(attr="astype" | "view" | "dtype"), args=arguments):
            return node in arguments
        case ast.Call(func=function, args=[_, *later]) if node in later:
            name = source.meaning(function)
            return name.startswith("numpy.") and not name.startswith("numpy.is")
        case ast.Compare(left=ast.Attribute(attr="dtype"), ops=[ast.Eq() | ast.NotEq()]):
            return True
    return False


def _is_compiled_by_numba(source: Source, node: ast.expr) -> bool:
    decorators = (each for outer in source.ancestors(node) for each in getattr(outer, "decorator_list", ()))
    functions = (getattr(decorator, "func", decorator) for decorator in decorators)
    is_class_test = getattr(getattr(source.parent(node), "func", None), "id", "") == "isinstance"
    return not is_class_test and any(source.meaning(each).startswith("numba.") for each in functions)


def _numpy_replacement(source: Source, node: ast.Attribute) -> str | None:
    module, new = source.text_of(node.value), _ALIASES[node.attr]
    if node.attr in NUMPY_RENAMED:
        return f"{module}.{new}"
    own_type = f"{module}.{_NUMPY_TYPES.get(new, f'{new}_')}"
    if _is_compiled_by_numba(source, node):
        return own_type  # numba takes only numpy's types as dtypes
    # `from ... import *` may have bound any name.
    is_builtin = source.is_builtin(new, node) and source.is_builtin("*", node)
    if _is_dtype(source, node):
        return new if is_builtin else own_type
    return new if is_builtin and node.attr not in _BACK_IN_NUMPY_2 else None


def _numpy_alias(source: Source, node: ast.Attribute, project: Project) -> Finding:
    name, span = f"numpy.{node.attr}", source.span(node)
    patched = _patched_aliases(project)
    if other := patched.get(name) or patched.get("numpy.*"):
        return by_hand(_NUMPY, span[0], f"{other.name} sets {name}: write the type that you mean")
    if source.meaning(node) and (new := _numpy_replacement(source, node)):
        return edit(_NUMPY, span, new)
    return by_hand(_NUMPY, span[0], f"{name} was removed in numpy 1.24 or 2: it meant {_ALIASES[node.attr]}")


def _abstract_collection(source: Source, node: ast.Attribute) -> Iterator[Finding]:
    module = node.value
    aliases = source.scopes.bindings(module.id, module) if isinstance(module, ast.Name) else []
    plain = [alias for alias in aliases if isinstance(alias, ast.alias) and not alias.asname]
    if not (source.meaning(node) and plain and plain == aliases):
        yield by_hand(_OLD, source.span(node)[0], f"{node.attr} has moved to collections.abc")
        return
    yield edit(_OLD, (source.span(module)[1],) * 2, ".abc")
    # `import collections.abc` binds the same name.
    yield from (edit(_OLD, (source.span(a)[1],) * 2, ".abc") for a in plain if a.name == "collections")


def _six_value(source: Source, name: str, at: ast.AST) -> str | None:
    value = _SIX_VALUES.get(name)
    return value if value and all(source.is_builtin(word, at) for word in re.findall(r"\w+", value)) else None


def _six_attribute(source: Source, node: ast.Attribute) -> Finding:
    value = _six_value(source, node.attr, node)
    if value and source.meaning(node):
        return edit(_OLD, source.span(node), value)
    return by_hand(_OLD, source.span(node)[0], f"torch._six is gone: take {node.attr} from Python itself")


def _yaml_load(source: Source, call: ast.Call) -> Finding:
    [stream] = [*call.args, *(keyword.value for keyword in call.keywords)]
    end = source.span(call)[1] - 1
    # FullLoader was the default until PyYAML 6. Brackets or a comment after the argument make its end unsure.
    after = source.text[source.span(stream)[1] : end]
    if isinstance(call.func, ast.Attribute) and source.meaning(call.func) and re.fullmatch(r"[\s,]*", after):
        at = end - len(after)
        if at == source.span(stream)[1]:
            return edit(_OLD, (at, at), f", Loader={source.text_of(call.func.value)}.FullLoader")
    return by_hand(_OLD, source.span(call)[0], "PyYAML 6 needs a loader: add Loader=yaml.FullLoader")


def _lacks_loader(call: ast.AST, function: ast.AST) -> bool:
    match call:
        case ast.Call(args=[stream], keywords=[]):
            return call.func is function and not isinstance(stream, ast.Starred)
        case ast.Call(args=[], keywords=[ast.keyword(arg="stream")]):
            return call.func is function
    return False


def _use(source: Source, node: ast.Attribute | ast.Name, name: str, project: Project) -> Iterator[Finding]:
    module, _, attribute = name.rpartition(".")
    call = source.parent(node)
    if name in ("yaml.load", "yaml.load_all") and isinstance(call, ast.Call) and _lacks_loader(call, node):
        yield _yaml_load(source, call)
    elif isinstance(node, ast.Attribute):
        if module == "numpy" and attribute in _ALIASES:
            yield _numpy_alias(source, node, project)
        elif module == "collections" and attribute in _ABSTRACT:
            yield from _abstract_collection(source, node)
        elif module == "torch._six":
            yield _six_attribute(source, node)


def _uses(source: Source, project: Project) -> Iterator[Finding]:
    patched = {name for name, _ in _patches(source)}
    nodes: list[ast.Attribute | ast.Name] = [*source.nodes(ast.Attribute), *source.nodes(ast.Name)]
    for node in nodes:
        for name in sorted(source.meanings(node) - patched):
            found = list(_use(source, node, name, project))
            if not found or source.is_guarded(node):
                continue
            if source.is_echoed(node):
                yield by_hand(
                    found[0].kind, source.span(node)[0], f"{name} is gone, and this text is printed"
                )
            else:
                yield from found


def _successor(source: Source, module: str, alias: ast.alias) -> str | None:
    """A statement that binds the same name to the same thing."""
    name = alias.asname or alias.name
    if module == "collections":
        return f"from collections.abc import {source.text_of(alias)}"
    if statement := _SIX_IMPORTS.get(alias.name):
        return statement if statement.endswith(f" {name}") else f"{statement} as {name}"
    value = _six_value(source, alias.name, alias)
    return value and f"{name} = {value}"


def _from_import(source: Source, statement: ast.ImportFrom, module: str) -> Iterator[Finding]:
    start, end = source.span(statement)
    if module == "numpy":
        for name in (alias.name for alias in statement.names if alias.name in _ALIASES):
            yield by_hand(_NUMPY, start, f"numpy.{name} is gone: use {_ALIASES[name]}")
        return
    moved = [alias for alias in statement.names if module == "torch._six" or alias.name in _ABSTRACT]
    kept = ", ".join(source.text_of(alias) for alias in statement.names if alias not in moved)
    successors = [_successor(source, module, alias) for alias in moved]
    if module == "collections" and moved and not kept:
        at = source.text.index("collections", start) + len(module)
        yield edit(_OLD, (at, at), ".abc")
    elif moved and all(successors) and "#" not in source.text[start:end]:
        statements = filter(None, [kept and f"from {module} import {kept}", *successors])
        yield edit(_OLD, (start, end), source.statement_break(statement).join(statements))
    elif moved:
        home = "collections.abc" if module == "collections" else "Python itself"
        yield by_hand(_OLD, start, f"{module} no longer has {', '.join(a.name for a in moved)}: use {home}")


def _imports(source: Source) -> Iterator[Finding]:
    for statement in source.nodes(ast.ImportFrom):
        module = source.imported_name(statement.names[0]).rpartition(".")[0]
        if module in ("numpy", "collections", "torch._six") and not source.is_guarded(statement):
            yield from _from_import(source, statement, module)
    for alias in source.nodes(ast.alias):
        is_six = "torch._six" in (alias.name, source.imported_name(alias))
        if is_six and not source.is_guarded(source.parent(alias)):
            yield by_hand(_OLD, source.span(alias)[0], "torch._six is gone: remove this import")


def rules(source: Source, project: Project) -> Iterator[Finding]:
    yield from _uses(source, project)
    yield from _imports(source)
