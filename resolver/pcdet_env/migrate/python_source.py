"""A parsed Python file whose nodes can be found again in its text."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from typing import TypeVar, cast

from pcdet_env.migrate.findings import Finding, edit, line_end, line_starts, removal
from pcdet_env.migrate.project import is_own_module
from pcdet_env.migrate.python_scopes import Scopes

Node = TypeVar("Node", bound=ast.AST)
_COMMA = re.compile(r"(?:\s|#[^\r\n]*(?![^\r\n]))*,[ \t]*")
_MISSING_NAME = re.compile(r"AttributeError|ImportError|ModuleNotFoundError")
_VERSION_NAME = re.compile(
    r"__version__|version_info|(?i:\w*(?:torch|numpy|np|spconv|yaml)_?v(?:er)?(?:sion|\d)\w*)"
)
# ast has only one object of each of these, for the whole tree.
_SHARED = (ast.expr_context, ast.operator, ast.boolop, ast.unaryop, ast.cmpop)
_ECHO = re.compile(r"[\s)]*=")


def string(node: ast.AST | None) -> str:
    """The value of a string literal; empty for anything else."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _must_come_first(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or (isinstance(statement, ast.ImportFrom) and statement.module == "__future__")


def _ascii(text: str) -> str:
    """ast counts columns in UTF-8 bytes; with ASCII only, those are characters too."""
    return re.sub(r"[^\x00-\x7f]", "_", text)


def syntax_errors(text: str) -> int:
    """Compiling also finds what parsing does not, such as a misplaced `from __future__`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(_ascii(text), "", "exec", dont_inherit=True)
    except SyntaxError:
        return 1
    return 0


class Source:
    def __init__(self, text: str, path: Path) -> None:
        """Raises SyntaxError or ValueError."""
        self.text, self.path = text, path
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(_ascii(text))
        self._starts = line_starts(text)
        self._parents = {
            child: node
            for node in ast.walk(self.tree)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, _SHARED)
        }
        self._by_kind: dict[type, list[ast.AST]] = defaultdict(list)
        for node in self._parents:
            self._by_kind[type(node)].append(node)
        self._is_own_module = cache(lambda module: is_own_module(module, path))
        self.scopes = Scopes(self.tree, self._parents)

    def nodes(self, kind: type[Node]) -> list[Node]:
        return cast(list[Node], self._by_kind[kind])

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def span(self, node: ast.expr | ast.stmt | ast.alias) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None
        return (
            self._starts[node.lineno - 1] + node.col_offset,
            self._starts[node.end_lineno - 1] + node.end_col_offset,
        )

    def text_of(self, node: ast.expr | ast.stmt | ast.alias) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def imported_name(self, alias: ast.alias) -> str:
        """The dotted name of what an import binds. It begins with a dot if that is the user's own code."""
        statement = self.parent(alias)
        if isinstance(statement, ast.ImportFrom):
            name = "." * statement.level + ".".join(filter(None, (statement.module, alias.name)))
        else:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
        package = name.partition(".")[0]
        return f".{name}" if package and self._is_own_module(package) else name

    def meanings(self, node: ast.AST) -> set[str]:
        """The dotted names that an expression may stand for, with "" for what is not an import."""
        if isinstance(node, ast.Attribute):
            return {owner and f"{owner}.{node.attr}" for owner in self.meanings(node.value)}
        bindings = self.scopes.bindings(node.id, node) if isinstance(node, ast.Name) else []
        return {self.imported_name(b) if isinstance(b, ast.alias) else "" for b in bindings} or {""}

    def meaning(self, node: ast.AST) -> str:
        """As `meanings`, but "" unless it is certain."""
        found = self.meanings(node)
        return found.pop() if len(found) == 1 else ""

    def is_builtin(self, name: str, at: ast.AST) -> bool:
        return not self.scopes.bindings(name, at)

    def _copes(self, outer: ast.AST, inner: ast.AST, is_import: bool) -> bool:
        if isinstance(outer, ast.Try) and inner not in outer.finalbody:
            caught = " ".join(ast.unparse(handler.type) for handler in outer.handlers if handler.type)
            # Around a long block, a catch-all is there for other errors.
            is_narrow = bool(outer.handlers) and (is_import or (len(outer.body) == 1 and not caught))
            return is_narrow or bool(_MISSING_NAME.search(caught))
        if isinstance(outer, ast.With):
            return any(_MISSING_NAME.search(ast.unparse(item.context_expr)) for item in outer.items)
        tests = []
        if isinstance(outer, ast.If | ast.IfExp) and inner is not outer.test:
            tests = [outer.test]
        elif isinstance(outer, ast.BoolOp):
            tests = list(takewhile(lambda value: value is not inner, outer.values))
        return any(self._tests_version(node) for test in tests for node in ast.walk(test))

    def _tests_version(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=ast.Name(id="hasattr"), args=[owner, _]):
                return bool(self.meaning(owner))
            case ast.Attribute(attr=name) | ast.Name(id=name):
                return bool(_VERSION_NAME.fullmatch(name))
        return False

    def is_guarded(self, node: ast.AST) -> bool:
        """Whether the code around it already copes with several versions of a library."""
        chain = [node, *self.ancestors(node)]
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        return any(self._copes(outer, inner, is_import) for inner, outer in pairwise(chain))

    def is_echoed(self, node: ast.AST) -> bool:
        """In f"{x=}" the source text is part of the result."""
        fields = (outer.value for outer in self.ancestors(node) if isinstance(outer, ast.FormattedValue))
        return any(_ECHO.match(self.text, self.span(field)[1]) for field in fields)

    def importing_os(self, kind: str, at: ast.expr) -> list[Finding] | None:
        """The edit that makes `os` the module at this place. None if the name means something else."""
        bindings = self.scopes.bindings("os", at)
        if not all(isinstance(b, ast.alias) and self.imported_name(b) == "os" for b in bindings):
            return None
        outer = set(self.ancestors(at))
        imports = [self.parent(binding) for binding in bindings]
        if any(
            isinstance(s, ast.Import) and self.parent(s) in outer and s.lineno < at.lineno for s in imports
        ):
            return []
        if bindings != self.scopes.bindings("os", self.tree.body[0]):  # a function imports it, further down
            return None
        first = next(statement for statement in self.tree.body if not _must_come_first(statement))
        if first.col_offset:
            return [edit(kind, (self.span(first)[0],) * 2, "import os; ")]
        start = self._starts[min(node.lineno for node in (first, *getattr(first, "decorator_list", ()))) - 1]
        return [edit(kind, (start, start), f"import os{line_end(self.text)}")]

    def statement_break(self, statement: ast.stmt) -> str:
        """What puts a second statement after this one, in the same block."""
        before = self.text[self._starts[statement.lineno - 1] : self.span(statement)[0]]
        return "; " if before.strip() else line_end(self.text) + before

    def without_items(self, kind: str, first: ast.expr, last: ast.expr) -> Finding:
        """Removes neighbouring items of a list, with one comma."""
        start, end = self.span(first)[0], self.span(last)[1]
        if comma := _COMMA.match(self.text, end):
            return removal(kind, self.text, start, comma.end())
        before = self.text[max(0, start - 8) : start]
        separator = re.search(r",[ \t]*\Z", before)
        return removal(kind, self.text, start - len(separator[0] if separator else ""), end)

    def without_statement(self, kind: str, statement: ast.stmt) -> Finding:
        start, end = self.span(statement)
        whole_line = removal(kind, self.text, start, end)
        # Edits come several at a time, so the first statement of a block is never taken out.
        parent = self.parent(statement)
        blocks = (getattr(parent, field, [None])[:1] for field in ("body", "orelse", "finalbody"))
        opens_block = parent is not self.tree and [statement] in blocks
        is_alone = whole_line.start == self._starts[statement.lineno - 1] and (
            whole_line.end > end or end == len(self.text)
        )
        return whole_line if is_alone and not opens_block else edit(kind, (start, end), "pass")
