"""Chooses this process's checkout and applies its fixes."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from . import CHOSEN, checkouts_around, parent_checkout, registry, script_checkouts
from .catalog import FIXES, OFF_VARIABLE, fix_names
from .scope import Scope, notice


def _put_on_path() -> list[str]:
    """The checkout that the program or PYTHONPATH put ahead of the standard library."""
    library = str(Path(os.__file__).parent)
    ahead = sys.path[: sys.path.index(library)] if library in sys.path else []
    found = PathFinder.find_spec("pcdet", ahead)
    # The folder on the path, not the target of a link named pcdet in it.
    return [os.path.realpath(Path(found.origin).parents[1])] if found and found.origin else []


def _around_working_directory() -> list[str]:
    try:
        return checkouts_around(".")
    except FileNotFoundError:  # the folder was deleted
        return []


def _choose(attached: Sequence[str]) -> str | None:
    """The checkout that the user means, attached or not: one is never run with another's `pcdet`."""
    if inherited := parent_checkout():
        return inherited
    if around := script_checkouts() or _put_on_path() or _around_working_directory():
        return around[0]
    if attached and not Path(attached[-1], "pcdet").is_dir():
        notice(f"{attached[-1]} is gone. Attach its new place, or `{registry.command('detach')}` it.")
        return None
    return attached[-1] if attached else None


def start(for_pcdet: bool) -> Scope | None:
    """Returns the finder that now serves the checkout; None if there is none, or there was one already."""
    if any(isinstance(finder, Scope) for finder in sys.meta_path):
        return None
    try:
        attached = registry.read_on_path()
        off = fix_names([os.environ.get(OFF_VARIABLE, "")])
    except ValueError as error:
        notice(f"no checkout is attached: {error}")
        return None
    root = _choose(list(attached))
    if root is None:
        return None
    if root not in attached:
        if for_pcdet and not Path(root, "pcdet", "version.py").exists():
            notice(f"{root} is neither built nor attached. Run: {registry.command('attach', root)}")
        return None
    return serve(root, [*off, *attached[root]])


def serve(root: str, off: Sequence[str]) -> Scope:
    """Makes `import pcdet` give this checkout, with every fix that is not named in `off`."""
    scope = Scope(Path(root))
    sys.meta_path.insert(0, scope)
    scope.serve("pcdet", lambda name: PathFinder.find_spec(name, [root]))
    if root not in sys.path:
        sys.path.append(root)  # where `setup.py develop` puts it
    os.environ[CHOSEN] = root
    for name, fix in FIXES.items():
        if name not in off:
            module, function = fix.unit.split(":")
            getattr(importlib.import_module(f".{module}", __package__), function)(scope)
    return scope
