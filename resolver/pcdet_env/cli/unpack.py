from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.choice.choose import choose_named
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.model.arch import covers, format_archs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.session import building, exclusive


def run(
    path: Annotated[Path, typer.Argument(metavar="FILE")],
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    from_file: options.FromOption = None,
) -> None:
    """Install a pack, with no network and no compiling, if it fits this machine's GPUs and driver."""
    from pcdet_env.builder.costs import require_space
    from pcdet_env.export.pack import open_pack
    from pcdet_env.lock.manifest import add_environment
    from pcdet_env.workspace.deploy import deploy

    workspace, progress = Workspace.open(project.root()), ConsoleProgress()
    machine = options.machine_from(gpu, driver, from_file)
    with open_pack(path) as pack:
        record, archs = pack.record, pack.record.archs
        if archs and (others := [str(each) for each in machine.gpus if not covers(archs, each.arch)]):
            raise UserError(
                f"This pack is for {format_archs(archs)}, with no cubin for {', '.join(others)}. "
                "Build it for this machine, or give --gpu here to name the cards that it is meant for."
            )
        for note in choose_named(record.spec, machine, archs).notes:
            progress.say(note)
        with exclusive(workspace, progress), building(workspace, progress) as builder:
            require_space(builder.cache, record.packages)
            with progress.step(f"Reading {path.name}") as advance:
                pack.copy_into(builder.cache, advance)
            deploy(workspace, builder, record, machine)
            add_environment(workspace.root, record.spec.name)
