"""`pcdet/version.py` is written by the checkout's setup.py, which never runs."""

import re
from importlib.machinery import ModuleSpec
from pathlib import Path

from .scope import Scope, holding


def declared_version(root: Path) -> str:
    setup = root / "setup.py"
    found = setup.is_file() and re.search(rb"""version\s*=\s*f?['"](\d+(?:\.\d+)+)""", setup.read_bytes())
    return found[1].decode() if found else "0.0.0"


def _commit(root: Path) -> str:
    import shutil
    import subprocess

    if (root / ".git").exists() and shutil.which("git"):
        git = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=root, capture_output=True)
        if git.returncode == 0:
            return git.stdout[:7].decode()
    return "0000000"


def supply(scope: Scope) -> None:
    def source(name: str) -> ModuleSpec | None:
        if (scope.root / "pcdet" / "version.py").exists():
            return None
        return holding(name, __version__=f"{declared_version(scope.root)}+{_commit(scope.root)}")

    scope.serve("pcdet.version", source)
