"""Takes a set of packages to a current environment: install aside, check, carry pip installs, switch."""

import shutil
import tempfile
from pathlib import Path

from pcdet_env.builder.builder import Builder
from pcdet_env.model.machine import Machine
from pcdet_env.workspace.check import check
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.install import install, link_workspace
from pcdet_env.workspace.pip_installs import carry_over
from pcdet_env.workspace.record import Record, write_record


def deploy(workspace: Workspace, builder: Builder, record: Record, machine: Machine) -> None:
    name, progress = record.spec.name, builder.progress
    prefix = Path(tempfile.mkdtemp(dir=workspace.build_area / "builds", prefix=f"{name}-"))
    try:
        shutil.copymode(prefix.parent, prefix)
        with progress.step(f"Installing {name}"):
            builder.supplies.verify(record.packages)
            install(workspace, builder.cache, prefix, record)
        with progress.step(f"Checking {name}"):
            checked = check(workspace.root, prefix, record, machine, builder.log)
        link_workspace(workspace, prefix)
        with workspace.steady_links():
            outgoing = workspace.current(name)
            carried = list(carry_over(outgoing, prefix)) if outgoing else []
            write_record(prefix, record)
            workspace.switch(name, prefix)
    except BaseException:
        if workspace.current(name) != prefix:
            shutil.rmtree(prefix, ignore_errors=True)
        raise
    for each, obstacle in carried:
        progress.say(
            f"{each.name} was not carried over, because {obstacle}. To get it back: {each.command(name)}"
            if obstacle
            else f"Carried over from the previous build: {each.name}"
        )
    progress.say(f"{name} is ready, {checked}. Enter it with `pixi shell -e {name}`.")
