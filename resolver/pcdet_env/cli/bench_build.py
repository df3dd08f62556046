from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.model.arch import parse_arch
from pcdet_env.model.spec import Specs
from pcdet_env.workspace.bench_build import bench_build
from pcdet_env.workspace.home import Workspace


def run(
    name: Annotated[
        str, typer.Argument(metavar="[ENV]", help="The built environment whose toolchain is used.")
    ] = "torch21-cu118",
    arch: Annotated[str, typer.Option(help="The one architecture to compile for.")] = "8.6",
    ours_only: Annotated[bool, typer.Option("--ours-only", help="Skip the stock build.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Keep both builds and their logs.")] = False,
) -> None:
    """Time cumm and spconv built our way and the stock way. The stock way takes about a CPU hour."""
    root = project.root()
    spec = Specs(root / "envs").named(name)
    raise typer.Exit(bench_build(Workspace.open(root), spec, parse_arch(arch), ours_only, keep))
