"""A parsed Python file whose nodes can be found again in its text."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import TypeVar

from pcdet_env.migrate.findings import Finding, edit, line_starts, removal

Node = TypeVar("Node", bound=ast.AST)
_COMMA = re.compile(r"(?:\s|#[^\r\n]*(?![^\r\n]))*,[ \t]*")


def string(node: ast.AST | None) -> str:
    """The value of a string literal; empty for anything else."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


class Source:
    def __init__(self, text: str) -> None:
        """Raises SyntaxError or ValueError."""
        self.text = text
        with warnings.catch_warnings(action="ignore"):
            # ast counts columns in UTF-8 bytes; with ASCII only, those are characters too.
            self.tree = ast.parse(re.sub(r"[^\x00-\x7f]", "_", text))
        self._starts = line_starts(text)
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def nodes(self, kind: type[Node]) -> list[Node]:
        return [node for node in self._parents if isinstance(node, kind)]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None
        return (
            self._starts[node.lineno - 1] + node.col_offset,
            self._starts[node.end_lineno - 1] + node.end_col_offset,
        )

    def names_of(self, module: str) -> set[str]:
        """The names that `import` statements bind to a top-level module."""
        aliases = (alias for statement in self.nodes(ast.Import) for alias in statement.names)
        return {
            alias.asname or module
            for alias in aliases
            if alias.name == module or (not alias.asname and alias.name.startswith(f"{module}."))
        }

    def is_guarded(self, node: ast.AST) -> bool:
        """Code in a `try` is taken to cope with several versions already."""
        return any(isinstance(ancestor, ast.Try) for ancestor in self.ancestors(node))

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
