"""`pack` and `unpack`: from a built environment to one archive, and back."""

from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.progress import Progress
from pcdet_env.builder.costs import require_space
from pcdet_env.choice.choose import choose_named
from pcdet_env.export.pack import open_pack, write_pack
from pcdet_env.lock.manifest import add_environment
from pcdet_env.model.arch import covers, format_archs
from pcdet_env.model.machine import Machine
from pcdet_env.model.package import UPSTREAM
from pcdet_env.workspace.deploy import deploy, secure_a_way_back, with_cached_builds
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.integrity import condition_of
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import read_record
from pcdet_env.workspace.session import building, exclusive


def pack(workspace: Workspace, name: str, output: Path, progress: Progress) -> None:
    prefix = workspace.require_built(name)
    path = output / f"{name}.pcdet-env.tar" if output.is_dir() else output
    with exclusive(workspace, progress), building(workspace, progress) as builder:
        record = with_cached_builds(read_record(prefix), builder.cache)
        builder.supplies.download([package for package in record.packages if package.channel == UPSTREAM])
        with progress.step(f"Packing {name}") as advance:
            write_pack(path, record, builder.cache, advance)
    progress.say(
        f"Wrote {path.absolute()} ({path.stat().st_size / 1e9:.1f} GB). `{COMMAND} unpack` installs it."
    )
    if record.spec.cuda:
        progress.say("It holds NVIDIA's files: use it on your own machines, and do not publish it.")
    if names := [install.name for install in pip_installs(prefix)]:
        progress.say(f"Not in the pack, because pip installed them: {', '.join(names)}")
    if not (condition := condition_of(prefix)).is_whole:
        progress.say(f"The pack holds the locked packages without your changes ({condition.summary()}).")


def unpack(workspace: Workspace, path: Path, machine: Machine, progress: Progress) -> None:
    with open_pack(path) as archive:
        record, archs = archive.record, archive.record.archs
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
                archive.copy_into(builder.cache, advance)
            secure_a_way_back(workspace, builder, record, machine)
            deploy(workspace, builder, record, machine)
            add_environment(workspace.root, record.spec.name)
