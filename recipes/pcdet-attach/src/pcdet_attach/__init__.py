"""Runs attached OpenPCDet checkouts. While one is attached, a .pth file calls `install` at every start of
Python, so this file imports nothing that start-up has not loaded already.
"""

import os
import sys

CHOSEN = "_PCDET_ATTACH_CHOSEN"
"""The variable through which a process tells its workers which checkout it runs."""
VIEWER_PACKAGES = ("open3d", "mayavi", "visual_utils")


def checkouts_around(path: str) -> list[str]:
    """The folders at or above `path` that hold the package `pcdet`, innermost first."""
    found = []
    folder, inner = os.path.realpath(path), ""
    while folder != inner:
        if os.path.isfile(os.path.join(folder, "pcdet", "__init__.py")):
            found.append(folder)
        folder, inner = os.path.dirname(folder), folder
    return found


def is_installed(path: str) -> bool:
    """An environment may be kept inside a checkout, but its files are not the checkout's."""
    prefix = os.path.realpath(sys.prefix)
    return "/site-packages/" in path or path.startswith((f"{prefix}/lib/", f"{prefix}/bin/"))


def script_checkouts() -> list[str]:
    # Under pdb or cProfile, only argv names the script.
    for script in (getattr(sys.modules.get("__main__"), "__file__", None), *sys.argv[:1]):
        if script and os.path.isfile(script) and not is_installed(os.path.realpath(script)):
            if found := checkouts_around(script):
                return found
    return []


def parent_checkout() -> str | None:
    """In a spawned worker, the checkout that its parent runs."""
    is_worker = any(argument.startswith("from multiprocessing.") for argument in sys.orig_argv)
    return os.environ.get(CHOSEN) if is_worker else None


class _Tripwire:
    """Waits for the first import that may need a checkout, so that other programs pay for nothing more."""

    def find_spec(self, name: str, path: None = None, target: None = None) -> object:
        if name == "pcdet" or (name in VIEWER_PACKAGES and script_checkouts()):
            from .start import start

            if finder := start(for_pcdet=name == "pcdet"):
                return finder.find_spec(name, path)
        return None


def install() -> None:
    if any(isinstance(finder, _Tripwire) for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Tripwire())  # type: ignore[arg-type]
    # A checkout's script may parse its arguments or use numpy before it imports pcdet.
    if parent_checkout() or script_checkouts():
        from .start import start

        start(for_pcdet=False)
