from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND


def run(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV]...", help="All if none is named; `default` pins the tools in pixi.toml."
        ),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Fail if a lock does not match its spec.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Take the newest packages that fit.")] = False,
    add: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Add a conda-forge package, keeping all other pins."),
    ] = None,
) -> None:
    """Solve environments and write envs/ENV.lock. Existing pins stay unless you pass --update."""
    from pcdet_env.lock.manifest import TOOLS, pin_tools
    from pcdet_env.lock.update import check_locks, write_locks

    if check and (update or add):
        raise UserError("--check changes nothing, so it cannot go with --update or --add.")
    if add and not names:
        raise UserError(f"Name the environment to add to, as in `{COMMAND} lock torch21-cu118 --add pandas`.")
    root = project.root()
    if check:
        for name in check_locks(root, names or ()):
            print(f"{name}: the lock matches its spec")
    elif names == [TOOLS] and not add:
        print(f"{TOOLS}: {pin_tools(root)} packages pinned in pixi.toml")
    else:
        for name, lock, changes in write_locks(root, names or (), update, add or ()):
            size = sum(package.size for package in lock.packages)
            print(f"{name}: {len(lock.packages)} packages, {size / 1e9:.1f} GB", *changes, sep="\n  ")
    if add:
        print(f"Install it with `{COMMAND} build-all {' '.join(names or ())}`.")
