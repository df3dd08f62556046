from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.model.spec import Specs
from pcdet_env.workspace.build_all import BuildAll
from pcdet_env.workspace.home import Workspace

FELL_BACK = 3


def run(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ENV]...", help="Default: the chosen one and its rollback.")
    ] = None,
    arch: options.ArchOption = None,
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    glibc: options.GlibcOption = None,
    from_file: options.FromOption = None,
    torch: options.TorchOption = None,
    cuda: options.CudaOption = None,
    python: options.PythonOption = None,
    newest: options.NewestOption = False,
    reinstall: Annotated[
        bool, typer.Option("--reinstall", help="Install afresh even if up to date.")
    ] = False,
) -> None:
    """Build, install and check environments. The exit code is 3 when only a fallback is ready."""
    root = project.root()
    constraints = options.constraints_from(arch, torch, cuda, python, newest)
    named = list(map(Specs(root / "envs").named, dict.fromkeys(names or ())))
    machine = options.machine_from(gpu, driver, from_file, glibc)
    job = BuildAll(Workspace.open(root), machine, constraints, ConsoleProgress(), reinstall)
    if named:
        job.named(named)
    elif not job.chosen():
        raise typer.Exit(FELL_BACK)
