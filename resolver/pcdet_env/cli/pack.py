from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.model.package import UPSTREAM
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import read_record
from pcdet_env.workspace.session import building, exclusive


def run(
    name: Annotated[str, typer.Argument(metavar="ENV")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: ENV.pcdet-env.tar.")] = None,
) -> None:
    """Write a built environment into one archive, for your own other machines."""
    from pcdet_env.export.pack import with_cached_builds, write_pack

    workspace, progress = Workspace.open(project.root()), ConsoleProgress()
    if not (prefix := workspace.built().get(name)):
        raise UserError(f"{name} is not built. Run `{COMMAND} build-all {name}`.")
    path = output or Path()
    path = path / f"{name}.pcdet-env.tar" if path.is_dir() else path
    with exclusive(workspace, progress), building(workspace, progress) as builder:
        record = with_cached_builds(read_record(prefix), builder.cache)
        builder.supplies.download([package for package in record.packages if package.channel == UPSTREAM])
        with progress.step(f"Packing {name}") as advance:
            write_pack(path, record, builder.cache, advance)
    print(f"Wrote {path.absolute()} ({path.stat().st_size / 1e9:.1f} GB). `{COMMAND} unpack` installs it.")
    if record.spec.cuda:
        print("It holds NVIDIA's files: use it on your own machines, and do not publish it.")
    if installs := pip_installs(prefix):
        print(f"Not in the pack, because pip installed them: {', '.join(each.name for each in installs)}")
