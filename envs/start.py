"""Each build holds a copy, which every start of its Python runs. It must import next to nothing."""

import os
import site
import sys


def _stay_in(prefix: str) -> None:
    """A Python that was started through the link `current` would follow that link into the next build."""
    link = sys.base_prefix

    def pinned(path: str) -> str:
        return prefix + path.removeprefix(link) if f"{path}/".startswith(f"{link}/") else path

    for name in (
        "prefix",
        "exec_prefix",
        "base_prefix",
        "base_exec_prefix",
        "executable",
        "_base_executable",
    ):
        setattr(sys, name, pinned(getattr(sys, name) or ""))
    packages = (vars(module).get("__path__") for module in list(sys.modules.values()))
    for paths in (sys.path, site.PREFIXES, *(each for each in packages if isinstance(each, list))):
        paths[:] = map(pinned, paths)


def _hold(in_use: str) -> None:
    """`prune` sees this lock even from another node of a cluster. It ends with the process."""
    import fcntl

    try:  # noqa: SIM105
        fcntl.flock(os.open(in_use, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:  # a file system without locks
        pass


def enter(prefix: str, workspace_site: str, in_use: str) -> None:
    if sys.base_prefix != prefix:
        _stay_in(prefix)
    _hold(in_use)
    site.addsitedir(workspace_site)
    # `pixi run` hides what activation prints. Taking the variable away keeps child processes quiet.
    if sys.stderr and os.environ.get("PCDET_ENV_NOTICE"):
        print(os.environ.pop("PCDET_ENV_NOTICE"), file=sys.stderr)
