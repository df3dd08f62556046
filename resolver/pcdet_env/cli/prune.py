from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.pip_installs import pip_installs
from pcdet_env.workspace.record import read_record
from pcdet_env.workspace.session import exclusive


def run(
    with_cache: Annotated[
        bool,
        typer.Option(
            "--cache", help="Also delete sources, compiler output and packages that no build here uses."
        ),
    ] = False,
) -> None:
    """Free disk space. Current and previous builds, builds in use and other workspaces are spared."""
    from pcdet_env.store.cache import Cache
    from pcdet_env.workspace.prune import abandoned_workspaces, delete, old_builds, others_idle, unused_files

    workspace, cache, freed = Workspace.open(project.root()), Cache.open(), 0
    with exclusive(workspace, ConsoleProgress()):
        free, in_use = old_builds(workspace)
        for prefix in in_use:
            print(f"Kept {prefix}: a process is using it.")
        for prefix in free:
            name = read_record(prefix).spec.name
            current = workspace.current(name)
            held = {install.name for install in pip_installs(current)} if current else set()
            print(f"Deleting an old build of {name}.")
            for install in pip_installs(prefix):
                if install.name not in held:
                    print(f"  It held {install.name}. To get that back: {install.command(name)}")
            freed += delete(prefix)
        with others_idle(workspace) as idle:
            if not idle:
                print("Kept the shared packages: another workspace is building.")
            else:
                freed += sum(map(delete, list(unused_files(workspace, cache, with_cache))))
                if with_cache:
                    cache.reindex()
    for folder, clone in abandoned_workspaces():
        print(f"Kept the builds of {clone}, which is gone.")
        print(f"  Unless you only moved it, delete {folder} and prune again.")
    print(f"Freed {freed / 1e9:.2f} GB.")
