import signal
from pathlib import Path
from typing import Annotated

from typer import Option

from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._environment_option import EnvironmentOption, environment_from
from pcdet_env.cli._progress import ConsoleProgress


def run(
    python: EnvironmentOption = None,
    wheels: Annotated[
        Path | None, Option(metavar="DIR", help="Take everything from this folder, with no network.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the plan.")] = False,
    arch: options.ArchOption = None,
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    glibc: options.GlibcOption = None,
    from_file: options.FromOption = None,
) -> None:
    """Put spconv, the ops and what OpenPCDet imports into your own environment. torch and numpy stay."""
    from pcdet_env.export.install import Install

    archs, machine = options.constraints_from(arch).archs, options.machine_from(gpu, driver, from_file, glibc)
    folder = wheels and wheels.expanduser().absolute()
    # A job's time limit then undoes the change, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Install(environment_from(python), machine, archs, folder, ConsoleProgress()).run(dry_run)
