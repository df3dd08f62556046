"""Brings the user's pip installs from one build into the next, and tries them there."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import point_link
from pcdet_env.builder.jobs import job_count
from pcdet_env.model.binaries import dynamic_strings
from pcdet_env.model.distributions import requirements_in
from pcdet_env.model.package import closure
from pcdet_env.workspace.check import activated
from pcdet_env.workspace.contents import installed_files, listing_path, site_packages
from pcdet_env.workspace.integrity import REPLACED
from pcdet_env.workspace.pip_guard import VARIANT_OF, is_held, locked_distributions
from pcdet_env.workspace.pip_installs import (
    EASY_INSTALL,
    distributions,
    install_command,
    locked_names,
    pip_installs,
)
from pcdet_env.workspace.record import Record

_IMPORT_SECONDS = 180
_IMPORT_ALL = "import sys\nfor name in sys.argv[1:]: __import__(name)"


def _remove(prefix: Path, names: Iterable[str]) -> None:
    """With the folders that this empties, which Python would otherwise import as empty packages."""
    paths = [prefix / name for name in names]
    for path in paths:
        path.unlink(missing_ok=True)
    folders = {folder for path in paths for folder in path.parents if folder.is_relative_to(prefix)}
    for folder in sorted(folders, reverse=True):
        if all(child.name == "__pycache__" for child in folder.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)


def _import_error(prefix: Path, modules: list[str]) -> str | None:
    command = activated(prefix, "python", "-IB", "-c", _IMPORT_ALL, *modules)
    try:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=_IMPORT_SECONDS,
            )
    except subprocess.TimeoutExpired:
        return f"no answer in {_IMPORT_SECONDS} s"
    last_line = done.stderr.strip().rpartition("\n")[2][:200]
    return (last_line or f"exit code {done.returncode}") if done.returncode else None


def _torch_files(record: Record | None) -> set[str]:
    return (
        {each.file for each in record.packages if each.name in ("pytorch", "libtorch")} if record else set()
    )


class Carry:
    """Call `replace_pins` before the new prefix's check, and `finish` after it."""

    def __init__(self, old: Path, old_record: Record | None, new: Path, record: Record, may_replace: bool):
        self._old, self._new, self._record = old, new, record
        self._same_torch = _torch_files(old_record) == _torch_files(record)
        self._installs = {each.name: each for each in pip_installs(old)}
        self._locked = locked_distributions(new, record) if self._installs else {}
        self._old_versions = (
            {each.name: each.version for each in distributions(old)} if self._installs else {}
        )
        self._copied: set[str] = set()
        self._left: dict[str, str] = {}
        """Why each was left behind."""
        self._superseded: set[str] = set()
        """Those of them that the user should not install again."""
        self._misfits: set[str] = set()
        """Those of them of which only another version can work."""
        self._torch_extensions: set[str] = set()
        self._unproven: dict[str, str] = {}
        self._plan(may_replace)

    def _needs(self, name: str) -> dict[str, Requirement]:
        needs = requirements_in(self._installs[name].distribution.requires, self._record.spec.python.series)
        return {need.name: need for need in needs}

    def _staying(self) -> list[str]:
        return [name for name in self._installs if name not in self._left]

    def _own_obstacle(self, name: str) -> str | None:
        install, old_site, new_site = self._installs[name], site_packages(self._old), site_packages(self._new)
        if not old_site or not new_site or old_site.parent.name != new_site.parent.name:
            return "Python's version changed"
        if not install.are_files_known:
            return "its installer kept no list of its files"
        if name in self._locked:
            locked, package = self._locked[name]
            if is_held(package) or locked.version == install.version:
                self._superseded.add(name)
                return f"the lock has {locked.version}"
        elif any((self._new / file).exists() and not file.endswith(".pyc") for file in install.files):
            self._superseded.add(name)
            return "it would overwrite files of a locked package"
        try:
            libraries = (self._old / file for file in install.files if file.endswith(".so"))
            if any(b"libc10.so" in dynamic_strings(library) for library in libraries):
                self._torch_extensions.add(name)
        except UserError:
            return "one of its libraries is damaged"
        return (
            "it was compiled for another torch"
            if name in self._torch_extensions and not self._same_torch
            else None
        )

    def _is_met_by_lock(self, name: str, need: Requirement) -> bool:
        locked = self._locked.get(VARIANT_OF.get(name, name))
        return locked is not None and (name in VARIANT_OF or need.specifier.contains(locked[0].version, True))

    def _unmet_need(self, name: str) -> str | None:
        """A requirement that the old build met and the new one does not."""
        for needed, need in self._needs(name).items():
            was_met = needed in self._old_versions and need.specifier.contains(
                self._old_versions[needed], True
            )
            comes_along = needed in self._installs and needed not in self._left
            if was_met and not comes_along and not self._is_met_by_lock(needed, need):
                if needed in self._locked:
                    self._misfits.add(name)
                return f"it needs {needed}{need.specifier}"
        return None

    def _is_needed_over_lock(self, pin: str) -> bool:
        needs = (self._needs(name).get(pin) for name in self._staying())
        return any(need and not self._is_met_by_lock(pin, need) for need in needs)

    def _settle(self) -> None:
        """Leaves out whatever depends on something that was left out, until nothing changes."""
        while found := {name: why for name in self._staying() if (why := self._unmet_need(name))}:
            self._left |= found

    def _plan(self, may_replace: bool) -> None:
        self._left = {name: why for name in self._installs if (why := self._own_obstacle(name))}
        while True:
            self._settle()
            pins = [name for name in self._staying() if name in self._locked]
            needless = [name for name in pins if not may_replace or not self._is_needed_over_lock(name)]
            if not needless:
                return
            self._left |= {name: f"the lock has {self._locked[name][0].version}" for name in needless}
            # Only a version that the user put over a locked one was a choice.
            self._superseded |= set(needless) - locked_names(self._old)

    def _copy(self, name: str) -> None:
        install, old, new = self._installs[name], bytes(self._old), bytes(self._new)
        for file in install.files:
            source, target = self._old / file, self._new / file
            if file.endswith(".pyc") and "__pycache__" in file:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)
            # Scripts name their Python, and extensions their library path. A binary must keep its length.
            if not source.is_symlink() and (file.startswith("bin/") or file.endswith((".so", ".pth"))):
                data = source.read_bytes()
                if old in data and (len(old) == len(new) or b"\0" not in data):
                    target.write_bytes(data.replace(old, new))
        self._copied.add(name)

    def _write_search_paths(self) -> None:
        paths = [str(path) for name in sorted(self._copied) if (path := self._installs[name].search_path)]
        if site := site_packages(self._new):
            (site / EASY_INSTALL).unlink(missing_ok=True)
            if paths:
                lines = (path.replace(str(self._old), str(self._new)) + "\n" for path in paths)
                (site / EASY_INSTALL).write_text("".join(lines))

    def replace_pins(self) -> bool:
        """Puts in pip's versions of the locked packages that a carried install needs. False if none does."""
        pins = [name for name in self._staying() if name in self._locked]
        for name in pins:
            package = self._locked[name][1]
            _remove(self._new, [file.path for file in installed_files(self._new, package) or ()])
            listing_path(self._new, package).unlink(missing_ok=True)
            (self._new / REPLACED).mkdir(exist_ok=True)
            entry = self._new / self._installs[name].entry.relative_to(self._old)
            point_link(self._new / REPLACED / package.name, entry)
        for name in closure(pins, {name: self._needs(name) for name in self._staying()}):
            self._copy(name)
        return bool(pins)

    def _try(self, name: str) -> None:
        modules = self._installs[name].modules
        if modules and name in self._torch_extensions:
            modules = ["torch", *modules]  # which loads the libraries that they link
        if modules and (error := _import_error(self._new, modules)):
            # It may need a GPU or a display that this machine lacks. Then nothing is lost by keeping it.
            if name in self._locked or _import_error(self._old, modules):
                self._unproven[name] = error
            else:
                self._left[name] = f"it no longer imports ({error})"

    def finish(self) -> None:
        for name in set(self._staying()) - self._copied:
            self._copy(name)
        self._write_search_paths()
        with ThreadPoolExecutor(job_count()) as pool:
            list(pool.map(self._try, self._staying()))
        self._settle()
        for name in self._copied.intersection(self._left).difference(self._locked):
            _remove(self._new, self._installs[name].files)
            self._copied.remove(name)
        self._write_search_paths()

    def report(self) -> Iterator[str]:
        if tried := sorted(self._copied.difference(self._unproven)):
            yield f"Carried over from the previous build, and tried: {', '.join(tried)}"
        for name, error in sorted(self._unproven.items()):
            if name in self._copied:
                yield f"{name} was carried over, but imports in neither build: {error}"
        left = sorted(set(self._left) - self._copied)
        for name in left:
            yield f"{name} {self._installs[name].version} was not carried over: {self._left[name]}."
        if wanted := [name for name in left if name not in self._superseded]:
            # pip would take an extension from its cache, or build it against another torch.
            arguments = ["--no-build-isolation", "--no-cache-dir"] * bool(self._torch_extensions & {*wanted})
            for name in wanted:
                arguments += self._installs[name].pip_arguments(any_version=name in self._misfits)
            command = install_command(self._record.spec.name, arguments)
            yield f"To get back what was not carried over: {command}"
