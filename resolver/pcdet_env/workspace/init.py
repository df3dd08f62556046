"""Writes a new workspace from the files that this installation carries."""

import shutil
from pathlib import Path

import tomlkit

from pcdet_env.base import project
from pcdet_env.base.errors import UserError

_FILES = ("pixi.toml", ".gitignore", "bin", "envs", "recipes", "resolver/__main__.py")
_CLONE_ONLY_TASKS = ("test", "test-full", "bench-build")


def init_workspace(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder. Name a new one.")
    ignore = shutil.ignore_patterns("__pycache__", "template", "*.so", ".*_cache", ".hypothesis")
    shutil.copytree(project.PACKAGE, folder / "resolver" / "pcdet_env", ignore=ignore)
    for name in _FILES:
        source = project.TEMPLATE / name
        if source.is_dir():
            shutil.copytree(source, folder / name, ignore=ignore)
        else:
            shutil.copy(source, folder / name)
    for script in (*folder.glob("bin/*"), *folder.glob("envs/unbuilt/*")):
        script.chmod(0o755)  # not every installer keeps a wheel's modes
    manifest = tomlkit.parse((folder / "pixi.toml").read_text("utf-8"))
    for task in _CLONE_ONLY_TASKS:
        manifest["tasks"].pop(task, None)
    (folder / "pixi.toml").write_text(tomlkit.dumps(manifest), "utf-8")
