"""Reports the use of spconv 1.x, which no edit can port."""

import ast
import re
from collections.abc import Iterator

from pcdet_attach.spconv1 import LAYER_PREFIXES
from pcdet_env.migrate.findings import Finding, by_hand
from pcdet_env.migrate.project import is_own_module
from pcdet_env.migrate.python_source import Source


def _advice(source: Source, dotted: str) -> str | None:
    owner, _, name = dotted.rpartition(".")
    if owner in ("spconv", "spconv.modules", "spconv.conv") and name.startswith(LAYER_PREFIXES):
        return f"{dotted} is spconv 1.x: take it from spconv.pytorch"
    if owner == "spconv" and name in ("ops", "functional"):
        return f"{dotted} is spconv 1.x: see spconv.pytorch.{name}"
    if owner == "spconv.utils" and name.startswith("VoxelGenerator"):
        knows_new_one = re.search("Point2Voxel|PointToVoxel", source.text)
        return None if knows_new_one else f"{name} is spconv 1.x: use spconv.utils.Point2VoxelCPU3d"
    return None


def _is_installed_spconv(source: Source, alias: ast.alias) -> bool:
    """Also through a module that only hands it on, as OpenPCDet's spconv_utils does."""
    statement = source.parent(alias)
    name = alias.name
    if isinstance(statement, ast.ImportFrom):
        name = "." * statement.level + ".".join(filter(None, (statement.module, name)))
    package = re.match(r".*?\bspconv\b", name)
    return package is not None and not is_own_module(package[0], source.path)


def _sets_features(source: Source, node: ast.Attribute) -> bool:
    if node.attr != "features" or not isinstance(node.ctx, ast.Store) or ast.unparse(node.value) == "self":
        return False
    tests = (ast.unparse(outer.test) for outer in source.ancestors(node) if isinstance(outer, ast.If))
    return not any("replace_feature" in test for test in tests)


def _uses(source: Source) -> Iterator[tuple[ast.expr | ast.stmt, str | None]]:
    for statement in source.nodes(ast.ImportFrom):
        yield from ((statement, _advice(source, source.imported_name(alias))) for alias in statement.names)
    for node in source.nodes(ast.Attribute):
        yield node, _advice(source, source.meaning(node))
        if _sets_features(source, node):
            yield node, "setting .features is spconv 1.x: use x = x.replace_feature(...)"


def rules(source: Source) -> Iterator[Finding]:
    folder = source.path.parent
    is_bundled = folder.name == "spconv" and (folder / "conv.py").exists()
    if not is_bundled and any(_is_installed_spconv(source, alias) for alias in source.nodes(ast.alias)):
        for node, advice in _uses(source):
            if advice and not source.is_guarded(node):
                yield by_hand("spconv-api-mismatch", source.span(node)[0], advice)
