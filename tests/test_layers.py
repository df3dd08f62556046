"""Imports inside pcdet_env go one way."""

import ast

import pytest

from pcdet_env.base import project

# Each row may import only the rows below it.
ROWS = [
    {"cli"},
    {"doctor", "export", "checkout", "migrate"},
    {"workspace"},
    {"builder", "check"},
    {"store"},
    {"lock"},
    {"choice"},
    {"machine", "failures", "network"},
    {"model"},
    {"base"},
]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            names = [f"{node.module}.{name}" for name in names]
        yield from (name.split(".")[1] for name in names if name.startswith("pcdet_env."))


def test_every_package_has_a_row():
    found = {path.stem for path in project.PACKAGE.iterdir() if not path.name.startswith("__")}
    assert found == set().union(*ROWS)


@pytest.mark.parametrize("package", sorted(set().union(*ROWS)))
def test_a_package_imports_only_the_rows_below_it(package):
    row = next(number for number, names in enumerate(ROWS) if package in names)
    allowed = {package}.union(*ROWS[row + 1 :])
    for path in (project.PACKAGE / package).rglob("*.py"):
        assert set(imported_packages(path)) <= allowed, path
