from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.export.transfer import unpack
from pcdet_env.workspace.home import Workspace


def run(
    path: Annotated[Path, typer.Argument(metavar="FILE")],
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    from_file: options.FromOption = None,
) -> None:
    """Install a pack, with no network and no compiling, if it fits this machine's GPUs and driver."""
    machine = options.machine_from(gpu, driver, from_file)
    unpack(Workspace.open(project.root()), path, machine, ConsoleProgress())
