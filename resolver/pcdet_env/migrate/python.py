"""Rules for Python files."""

import ast
import re
from collections.abc import Iterator

from pcdet_attach.old_names import NUMPY_BUILTINS, NUMPY_RENAMED
from pcdet_attach.spconv1 import LAYER_PREFIXES
from pcdet_env.migrate import python_build
from pcdet_env.migrate.findings import Finding, by_hand, edit, line_end, line_starts
from pcdet_env.migrate.syntax import Source, string

_ALIASES = NUMPY_BUILTINS | NUMPY_RENAMED
_NUMPY_TYPES = {"bool": "bool_", "complex": "complex128", "float": "float64", "int": "int_"}
_MENTIONS_ALIAS = re.compile(rf"\.(?:{'|'.join(_ALIASES)})\b(?!\(\))|from numpy import")
_WORTH_READING = re.compile(rf"--local_rank|spconv|{python_build.WORTH_READING}")


def _numpy_aliases(source: Source) -> Iterator[Finding]:
    numpy = source.names_of("numpy")
    rebound = {name.id for name in source.nodes(ast.Name) if isinstance(name.ctx, ast.Store)}
    rebound |= {argument.arg for argument in source.nodes(ast.arg)}
    rebound |= {function.name for function in source.nodes(ast.FunctionDef)}
    rebound |= {alias.asname or alias.name for alias in source.nodes(ast.alias)}
    for node in source.nodes(ast.Attribute):
        module = getattr(node.value, "id", None)
        if module not in numpy or node.attr not in _ALIASES or not isinstance(node.ctx, ast.Load):
            continue
        new = _ALIASES[node.attr]
        decorators = (d for outer in source.ancestors(node) for d in getattr(outer, "decorator_list", ()))
        if node.attr in NUMPY_RENAMED:
            new = f"{module}.{new}"
        elif new in rebound or any("jit" in ast.unparse(decorator) for decorator in decorators):
            new = f"{module}.{_NUMPY_TYPES.get(new, f'{new}_')}"  # numba takes only numpy's types as dtypes
        yield edit("numpy-alias-removed", source.span(node), new)
    for statement in source.nodes(ast.ImportFrom):
        for alias in statement.names:
            if statement.module == "numpy" and alias.name in _ALIASES and not source.is_guarded(statement):
                advice = f"numpy.{alias.name} is gone: use {_ALIASES[alias.name]}"
                yield by_hand("numpy-alias-removed", source.span(statement)[0], advice)


def _import_os(source: Source) -> Iterator[Finding]:
    body = source.tree.body
    if not any(isinstance(s, ast.Import) and any(ast.unparse(a) == "os" for a in s.names) for s in body):
        first = next(
            statement
            for statement in body
            if not string(getattr(statement, "value", None) if isinstance(statement, ast.Expr) else None)
            and getattr(statement, "module", None) != "__future__"
        )
        line = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
        at = line_starts(source.text)[line - 1]
        yield edit("local-rank-argument", (at, at), f"import os{line_end(source.text)}")


def _local_rank(source: Source) -> Iterator[Finding]:
    calls = [call for call in source.nodes(ast.Call) if getattr(call.func, "attr", "") == "add_argument"]
    if any(string(argument) == "--local-rank" for call in calls for argument in call.args):
        return
    needs_os = False
    for call in calls:
        for start, end in (source.span(name) for name in call.args if string(name) == "--local_rank"):
            literal = source.text[start:end]
            yield edit("local-rank-argument", (end, end), ", " + literal.replace("_", "-"))
            # torchrun passes no argument, so with a fixed default every rank would take the same GPU.
            for default in (keyword.value for keyword in call.keywords if keyword.arg == "default"):
                if (value := ast.unparse(default)) in ("0", "-1"):
                    needs_os, quote = True, literal[-1]
                    new = f"int(os.environ.get({quote}LOCAL_RANK{quote}, {value}))"
                    yield edit("local-rank-argument", source.span(default), new)
    if needs_os:
        yield from _import_os(source)


def _spconv_names(source: Source) -> Iterator[tuple[ast.expr | ast.stmt, str, str]]:
    """Each use of a name from spconv, with the module that it is taken from."""
    for statement in source.nodes(ast.ImportFrom):
        if not statement.level and (statement.module or "").partition(".")[0] == "spconv":
            yield from ((statement, str(statement.module), alias.name) for alias in statement.names)
    if not any(alias.asname == "spconv" and "pytorch" in alias.name for alias in source.nodes(ast.alias)):
        bound = source.names_of("spconv")
        for node in source.nodes(ast.Attribute):
            if getattr(node.value, "id", None) in bound:
                yield node, "spconv", node.attr
            elif isinstance(node.value, ast.Attribute) and getattr(node.value.value, "id", None) in bound:
                yield node, f"spconv.{node.value.attr}", node.attr


def _spconv1(source: Source) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    knows_new_generator = re.search("Point2Voxel|PointToVoxel", source.text)
    for use, owner, name in _spconv_names(source):
        if owner in ("spconv", "spconv.modules", "spconv.conv") and name.startswith(LAYER_PREFIXES):
            yield use, f"{owner}.{name} is spconv 1.x: take it from spconv.pytorch"
        elif owner == "spconv" and name in ("ops", "functional"):
            yield use, f"spconv.{name} is spconv 1.x: see spconv.pytorch.{name}"
        elif owner == "spconv.utils" and name.startswith("VoxelGenerator") and not knows_new_generator:
            yield use, f"{name} is spconv 1.x: use spconv.utils.Point2VoxelCPU3d"
    if any(
        "spconv" in ast.unparse(node) for node in (*source.nodes(ast.Import), *source.nodes(ast.ImportFrom))
    ):
        for node in source.nodes(ast.Attribute):
            if (
                node.attr == "features"
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) != "self"
            ):
                tests = (
                    ast.unparse(outer.test) for outer in source.ancestors(node) if isinstance(outer, ast.If)
                )
                if not any("replace_feature" in test for test in tests):
                    yield node, "setting .features is spconv 1.x: use x = x.replace_feature(...)"


def rules(text: str) -> Iterator[Finding]:
    if not (_WORTH_READING.search(text) or ("numpy" in text and _MENTIONS_ALIAS.search(text))):
        return
    try:
        source = Source(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        starts = line_starts(text)
        line = min(getattr(error, "lineno", None) or 1, len(starts))
        yield by_hand("", starts[line - 1], "not valid Python 3, so nothing in this file was ported")
        return
    yield from _numpy_aliases(source)
    yield from _local_rank(source)
    yield from python_build.rules(source)
    if "spconv" in text:
        for node, advice in _spconv1(source):
            yield by_hand("spconv-api-mismatch", source.span(node)[0], advice)
