"""Which statements bind a name, by Python's rules of scope."""

import ast
from collections import defaultdict

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_WITH_BODY = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.arg():
            return node.arg
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


class Scopes:
    def __init__(self, tree: ast.Module, parents: dict[ast.AST, ast.AST]) -> None:
        """`parents` lists each node after its parent."""
        self._tree, self._parents = tree, parents
        self._scopes: dict[ast.AST, ast.AST] = {}
        for node in parents:
            self._scopes[node] = self._scope_of(node)
        self._declared = {
            (self._scopes[node], name): node
            for node in parents
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        self._bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        bound = [(node, name) for node in parents if (name := _bound_name(node))]
        # `nonlocal` refers to a plain binding, so those come first.
        for node, name in sorted(bound, key=lambda pair: (self._scopes[pair[0]], pair[1]) in self._declared):
            self._bindings[self._binding_scope(node, name), name].append(node)

    def _scope_of(self, node: ast.AST) -> ast.AST:
        """Defaults, annotations, decorators, bases and a comprehension's first iterable lie outside."""
        parent = self._parents[node]
        if isinstance(node, ast.arg):
            return self._parents[parent]
        if isinstance(parent, ast.arg):
            return self._scopes[self._scopes[parent]]
        if isinstance(parent, _WITH_BODY):
            is_inside = node is parent.body if isinstance(parent, ast.Lambda) else isinstance(node, ast.stmt)
            return parent if is_inside else self._scopes[parent]
        if isinstance(parent, ast.comprehension) and node is parent.iter:
            owner = self._parents[parent]
            if isinstance(owner, _COMPREHENSIONS) and owner.generators[0] is parent:
                return self._scopes[owner]
        return parent if isinstance(parent, (ast.Module, *_COMPREHENSIONS)) else self._scopes[parent]

    def _binding_scope(self, node: ast.AST, name: str) -> ast.AST:
        scope = self._scopes[node]
        while isinstance(self._parents[node], ast.NamedExpr) and isinstance(scope, _COMPREHENSIONS):
            scope = self._scopes[scope]
        return self._lookup(scope, name) if (scope, name) in self._declared else scope

    def _lookup(self, start: ast.AST, name: str) -> ast.AST:
        scope = start
        while scope is not self._tree:
            if isinstance(self._declared.get((scope, name)), ast.Global):
                return self._tree
            # A method does not see the names of its class.
            if (scope, name) in self._bindings and (scope is start or not isinstance(scope, ast.ClassDef)):
                break
            scope = self._scopes[scope]
        return scope

    def bindings(self, name: str, at: ast.AST) -> list[ast.AST]:
        """Every node that may have bound `name` as seen from the node `at`. Empty for a builtin."""
        return self._bindings.get((self._lookup(self._scopes[at], name), name), [])
