"""Runs benchmarks/build_cost.py in a built environment."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.spec import Spec
from pcdet_env.store.cache import Cache
from pcdet_env.store.sources import fetch_sources
from pcdet_env.workspace.check import activated
from pcdet_env.workspace.home import Workspace


def bench_build(workspace: Workspace, spec: Spec, arch: Arch, ours_only: bool, keep: bool) -> int:
    """Returns the benchmark's exit code."""
    script = workspace.root / "benchmarks" / "build_cost.py"
    if not script.exists():
        raise UserError(f"{script} is missing. Run bench-build in a clone of the repository.")
    if not spec.cuda:
        raise UserError(f"{spec.name} has no CUDA, and so no kernels to time. Name a GPU environment.")
    prefix = workspace.require_built(spec.name)
    folder = Path(tempfile.mkdtemp(prefix="bench-build-", dir=workspace.build_area))
    recipes = (workspace.root / "recipes" / name for name in ("cumm", "spconv"))
    sources = [fetch_sources(Cache.open(), recipe, Children()) for recipe in recipes]
    wheels = [wheel for each in sources for wheel in each.glob("*.whl")]
    options = [f"--cuda={spec.cuda}", f"--arch={arch}", *(["--ours-only"] if ours_only else [])]
    exit_code = subprocess.call(activated(prefix, "python", script, *wheels, folder, *options))
    if not keep and not exit_code:
        shutil.rmtree(folder)
    return exit_code
