from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.lock.search import choose_or_search
from pcdet_env.model.arch import format_archs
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
    """Build, install and check environments. The status is 3 when only a fallback is ready."""
    root, progress = project.root(), ConsoleProgress()
    specs = Specs(root / "envs")
    constraints = options.constraints_from(arch, torch, cuda, python, newest)
    named = [specs.named(name) for name in dict.fromkeys(names or ())]
    if named and (constraints.names_versions or newest):
        raise UserError("A named environment has its versions already. Give either a name or constraints.")
    machine = options.machine_from(gpu, driver, from_file, glibc)
    job = BuildAll(Workspace.open(root), machine, progress, reinstall)
    if named:
        job.named(named, constraints.archs)
        return
    choice = choose_or_search(machine, constraints, progress.say)
    if choice.env is None:
        raise UserError("\n".join(choice.reasons))
    progress.say("\n".join([f"Machine: {machine}", choice.reasons[0], *choice.notes]))
    rollback = choice.rollback.name if choice.rollback else "none"
    progress.say(f"Archs: {format_archs(choice.archs)}. Rollback: {rollback}.")
    if not job.chosen(choice):
        progress.say(
            f"Fell back to {choice.env.name}: no torch 2 environment fits. `{COMMAND} resolve` says why."
            if choice.fallback
            else f"Fell back to {rollback}: {choice.env.name} failed, as shown above. "
            f"Enter it with `pixi shell -e {rollback}`."
        )
        raise typer.Exit(FELL_BACK)
