"""Reads a recipe: the files that decide its output, and its requirements as rattler-build renders them."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import home_folder, sha256_of
from pcdet_env.lock.releases import packages_by_role
from pcdet_env.model.arch import Arch, format_archs
from pcdet_env.model.spec import Spec

SHARED_FOLDER = "_common"
LEFTOVERS = (".*", "__pycache__", "build", "*.egg-info", "*.so")
_WITHOUT_EFFECT = (*LEFTOVERS, "tests", "*.md")


@dataclass(frozen=True)
class Recipe:
    folder: Path
    name: str
    version: str
    variant: dict[str, str]
    """The variant values that the recipe mentions."""
    build: tuple[str, ...]
    """Build and host requirements."""
    run: tuple[str, ...]
    test: tuple[str, ...]
    is_tested: bool = True


def tools_prefix() -> Path | None:
    """Where a pcdet-env that pip installed keeps the programs that PyPI lacks. None in a clone."""
    if not project.TEMPLATE.is_relative_to(project.PACKAGE):
        return None
    return home_folder() / "tools" / sha256_of(project.TEMPLATE / "pixi.toml")[:12]


def tool(name: str) -> Path:
    """A program that was installed with pcdet-env, whatever PATH says."""
    fetched = [prefix / "bin"] if (prefix := tools_prefix()) else []
    # `pip install --user` puts programs beside our command, and not beside Python.
    for folder in (*fetched, Path(sys.executable).parent, Path(sys.argv[0]).absolute().parent):
        if (folder / name).is_file():
            return folder / name
    raise UserError(f"This needs {name}, which a workspace provides. Run it there, as `pixi run ...`.")


def input_files(folder: Path) -> list[Path]:
    """The files that decide what a recipe builds."""
    if not (folder / "recipe.yaml").is_file():
        raise UserError(f"{folder} has no recipe.yaml. Correct `recipes` in the environment's file in envs/.")

    def matters(path: Path) -> bool:
        parts = path.relative_to(folder.parent).parts[1:]
        return path.is_file() and not any(fnmatch(part, form) for part in parts for form in _WITHOUT_EFFECT)

    shares_code = SHARED_FOLDER.encode() in (folder / "recipe.yaml").read_bytes()
    folders = [folder, folder.with_name(SHARED_FOLDER)] if shares_code else [folder]
    return sorted(filter(matters, (path for each in folders for path in each.rglob("*"))))


def variant_for(spec: Spec, archs: Sequence[Arch]) -> dict[str, str]:
    return {
        "python": str(spec.python),
        "gcc": str(spec.gcc),
        "cuda": str(spec.cuda or "none"),
        "cuda_archs": format_archs(archs) or "none",
        **packages_by_role(spec),
    }


def write_variant(path: Path, values: dict[str, str]) -> Path:
    path.write_text(json.dumps({key: [value] for key, value in values.items()}, ensure_ascii=False), "utf-8")
    return path


def _specs(requirements: Iterable[Any]) -> tuple[str, ...]:
    # A pin is rendered as {"pin_compatible": {"name": ...}}; its version comes from the lock.
    return tuple(
        item if isinstance(item, str) else next(iter(item.values()))["name"] for item in requirements
    )


def _render(folder: Path, variant: dict[str, str]) -> Recipe:
    input_files(folder)
    with tempfile.TemporaryDirectory() as scratch:
        values = write_variant(
            Path(scratch, "variant.yaml"), variant | {"build_key": "0", "sources": scratch}
        )
        command = ["build", "--render-only", "-r", str(folder), "-m", str(values), "--output-dir", scratch]
        result = subprocess.run([tool("rattler-build"), *command], capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"rattler-build cannot read {folder / 'recipe.yaml'}:\n{result.stderr}")
    recipe = json.loads(result.stdout)[0]["recipe"]
    needs = recipe.get("requirements", {})
    tests = [test.get("requirements", {}) for test in recipe.get("tests", [])]
    # rattler-build's own list of the variants used leaves out those that only scripts mention.
    words = set(re.findall(r"\w+", (folder / "recipe.yaml").read_text("utf-8")))
    return Recipe(
        folder,
        recipe["package"]["name"],
        recipe["package"]["version"],
        {key: value for key, value in variant.items() if key in words},
        build=_specs(needs.get("build", []) + needs.get("host", [])),
        run=_specs(needs.get("run", [])),
        test=_specs(item for test in tests for role in test.values() for item in role),
    )


def render_recipes(recipes_folder: Path, spec: Spec, archs: Sequence[Arch]) -> list[Recipe]:
    variant = variant_for(spec, archs)
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: _render(recipes_folder / name, variant), spec.recipes))
