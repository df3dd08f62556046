"""Adds checkouts to, and takes them from, the folder that every environment reads at start-up."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

import pcdet_attach
from pcdet_attach import catalog, registry, stock
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing, write_text

PACKAGE = "pcdet_attach"
_HOOK = f"import {PACKAGE}; {PACKAGE}.install()\n"


def find_checkout(path: Path) -> Path:
    """The root of the checkout that holds `path`."""
    path = path.expanduser()
    if not path.exists():
        raise UserError(f"{path.absolute()} does not exist. Name the folder of your OpenPCDet checkout.")
    around = pcdet_attach.checkouts_around(str(path))
    if not around:
        raise UserError(
            f"{path.resolve()} is not an OpenPCDet checkout: it has no pcdet/__init__.py. "
            "Name the folder that holds pcdet/ and tools/."
        )
    root = Path(around[0])
    if stock.is_version_0_1(root):
        raise UserError(
            f"{root} is OpenPCDet v0.1, whose ops have other box conventions under the same names. "
            "Update it to v0.3 or later."
        )
    return root


def attached(site: Path) -> registry.Attached:
    try:
        return registry.read(site)
    except ValueError as error:
        raise UserError(str(error)) from None


def is_installed_in(*folders: Path) -> bool:
    """As a distribution, and not as the copy that older builds get."""
    return any(any(folder.glob(f"{PACKAGE}-*.dist-info")) for folder in folders)


def supply_older_builds(site: Path) -> None:
    """Builds and packs from 0.1.0 lack the package pcdet-attach. They import this copy; others never do."""
    with replacing(site / PACKAGE) as partial:
        shutil.copytree(pcdet_attach.__path__[0], partial, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.rmtree(site / PACKAGE, ignore_errors=True)  # an earlier copy lacks the newer fixes


@contextmanager
def _locked(site: Path) -> Iterator[None]:
    site.mkdir(parents=True, exist_ok=True)
    path = site / f".{PACKAGE}.lock"
    with FileLock(path):
        try:
            yield
        finally:
            if not (site / registry.FILE_NAME).exists():  # leave nothing behind in a user's environment
                path.unlink(missing_ok=True)


def attach(
    site: Path, path: Path, off: Sequence[str] = (), on: Sequence[str] = (), others: Sequence[Path] = ()
) -> Path:
    """Makes the checkout the last attached. Fixes stay as they were switched, unless named.

    `others` are the other folders on the environment's sys.path.
    """
    root = find_checkout(path)
    try:
        off, on = catalog.fix_names(off), catalog.fix_names(on)
    except ValueError as error:
        raise UserError(str(error)) from None
    if both := set(off) & set(on):
        raise UserError(f"{min(both)} is named by both --on and --off. Keep one.")
    with _locked(site):
        checkouts = attached(site)
        checkouts[str(root)] = sorted({*checkouts.pop(str(root), ()), *off} - set(on))
        if not is_installed_in(site, *others):
            supply_older_builds(site)
        write_text(site / registry.HOOK_NAME, _HOOK)
        write_text(site / registry.FILE_NAME, registry.dumps(checkouts))
    return root


def _meant(path: Path | None, checkouts: Sequence[str]) -> str:
    if path is None and len(checkouts) == 1:
        return checkouts[0]
    # The folder may be gone, so only its name is compared.
    wanted = Path(os.path.realpath((path or Path()).expanduser()))
    for folder in (wanted, *wanted.parents):
        if str(folder) in checkouts:
            return str(folder)
        if (folder / "pcdet" / "__init__.py").is_file():
            break
    known = f"Name one of: {', '.join(checkouts)}" if checkouts else "No checkout is."
    raise UserError(f"{wanted} is not attached. {known}")


def detach(site: Path, path: Path | None, everything: bool = False) -> list[str]:
    """Returns the checkouts that were detached. With the last one goes the start-up hook."""
    with _locked(site):
        checkouts = attached(site)
        leaving = list(checkouts) if everything else [_meant(path, list(checkouts))]
        if staying := {root: off for root, off in checkouts.items() if root not in leaving}:
            write_text(site / registry.FILE_NAME, registry.dumps(staying))
        else:
            (site / registry.HOOK_NAME).unlink(missing_ok=True)
            (site / registry.FILE_NAME).unlink(missing_ok=True)
            if not is_installed_in(site):
                shutil.rmtree(site / PACKAGE, ignore_errors=True)
    return leaving
