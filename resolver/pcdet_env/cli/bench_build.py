import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.model.spec import Specs


def run(
    name: Annotated[
        str, typer.Argument(metavar="[ENV]", help="The built environment whose toolchain is used.")
    ] = "torch21-cu118",
    arch: Annotated[str, typer.Option(help="The one architecture to compile for.")] = "8.6",
    ours_only: Annotated[bool, typer.Option("--ours-only", help="Skip the stock build.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Keep both builds and their logs.")] = False,
) -> None:
    """Time cumm and spconv built our way and the stock way. The stock way takes about a CPU hour."""
    from pcdet_env.base.children import Children
    from pcdet_env.model.arch import parse_arch
    from pcdet_env.store.cache import Cache
    from pcdet_env.store.sources import fetch_sources
    from pcdet_env.workspace.check import activated
    from pcdet_env.workspace.home import Workspace

    root = project.root()
    script, spec = root / "benchmarks" / "build_cost.py", Specs(root / "envs").named(name)
    target, workspace = parse_arch(arch), Workspace.open(root)
    if not script.exists():
        raise UserError(f"{script} is missing. Run bench-build in a clone of the repository.")
    if not spec.cuda:
        raise UserError(f"{name} has no CUDA, and so no kernels to time. Name a GPU environment.")
    if not (prefix := workspace.current(name)):
        raise UserError(f"{name} is not built. Run `{COMMAND} build-all {name}` first.")

    folder = Path(tempfile.mkdtemp(prefix="bench-build-", dir=workspace.build_area))
    sources = [
        fetch_sources(Cache.open(), root / "recipes" / name, Children()) for name in ("cumm", "spconv")
    ]
    wheels = [wheel for each in sources for wheel in each.glob("*.whl")]
    options = [f"--cuda={spec.cuda}", f"--arch={target}", *(["--ours-only"] if ours_only else [])]
    status = subprocess.call(activated(prefix, "python", script, *wheels, folder, *options))
    if not keep and not status:
        shutil.rmtree(folder)
    raise typer.Exit(status)
