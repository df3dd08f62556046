"""Checks of the shell, the working directory, the disks and pixi.toml."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import tomllib

from pcdet_env.base.invocation import COMMAND
from pcdet_env.doctor.finding import Finding, Status, of_kind, ok
from pcdet_env.doctor.installation import KEY_PACKAGES
from pcdet_env.doctor.observations import Observations

SHARED_MEMORY = Path("/dev/shm")
_GIB = 1 << 30
_SENSITIVE_LIBRARY = re.compile(
    r"lib(cu(?!da\.|dadebugger)|nv(rtc|JitLink|Tools)|nccl|torch|c10|stdc\+\+|mkl)"
)


def _folders(observed: Observations, variable: str) -> list[Path]:
    """An empty entry means the working directory, to the loader and to Python alike."""
    value = observed.interpreter.variables.get(variable)
    return (
        list(dict.fromkeys(observed.interpreter.folder / entry for entry in value.split(":")))
        if value
        else []
    )


def _own_libraries(observed: Observations) -> dict[str, Path]:
    installation = observed.installation
    # The base of a venv is often /usr, whose libraries are the system's.
    folders = [prefix / "lib" for prefix in installation.prefixes if (prefix / "conda-meta").is_dir()]
    if torch := installation.folders.get("torch"):
        folders += [*torch.parent.glob("nvidia/*/lib"), torch / "lib"]
    paths = (path for folder in folders for path in folder.glob("lib*.so*"))
    return {path.name: path for path in paths if _SENSITIVE_LIBRARY.match(path.name)}


def library_path(observed: Observations) -> Iterator[Finding]:
    check, folders = "LD_LIBRARY_PATH", _folders(observed, "LD_LIBRARY_PATH")
    own = _own_libraries(observed) if folders else {}
    ours = {path.resolve() for path in own.values()}
    loaded = set(map(Path, observed.step("libraries").facts.get("loaded", ())))
    problems = []
    for folder in (folder for folder in folders if os.access(folder, os.R_OK | os.X_OK)):
        if folder.name == "stubs" and (folder / "libcuda.so.1").exists():
            fix = "Take that folder out of LD_LIBRARY_PATH: stubs are for the linker only."
            problems.append(Finding(check, Status.FAULT, f"{folder} hides the real driver", fix=fix))
        rivals = [
            name for name in sorted(own) if (folder / name).exists() and (folder / name).resolve() not in ours
        ]
        taken = [name for name in rivals if (folder / name).resolve() in loaded]
        if names := taken or rivals:
            # A library that fails to load is in nobody's map, and an RPATH outranks the variable.
            status = Status.FAULT if taken or not observed.torch else Status.WARNING
            verb = "are loaded in place of" if taken else "can hide"
            detail = f"{', '.join(names[:6])} in {folder} {verb} the environment's own"
            kind = "libstdcxx-too-old" if names[0].startswith("libstdc++") else "cuda-runtime-lib-mismatch"
            problems.append(of_kind(check, kind, detail, status))
    yield from problems or [ok(check, "hides none of the environment's libraries" if folders else "empty")]


def _origin(name: str, folders: list[Path]) -> Path | None:
    spec = PathFinder.find_spec(name, list(map(str, folders)))
    return Path(spec.origin).resolve() if spec and spec.origin else None


def shadows(observed: Observations) -> Iterator[Finding]:
    ahead = [observed.interpreter.folder, *_folders(observed, "PYTHONPATH")]
    is_site = ("site-packages", "dist-packages").__contains__
    installed = [
        folder for folder in observed.installation.path if folder not in ahead or is_site(folder.name)
    ]
    problems = []
    for name in KEY_PACKAGES:
        found, hidden = _origin(name, ahead), _origin(name, installed)
        if found and hidden and found != hidden and not (name == "pcdet" and observed.installation.is_ours):
            # Working in a second checkout is often meant.
            status = Status.WARNING if name == "pcdet" else Status.FAULT
            problems.append(of_kind("shadowing", "package-shadowed", f"{found} hides {hidden}", status))
    yield from problems or [ok("shadowing", "nothing here or on PYTHONPATH hides a package")]


def disks(observed: Observations) -> Iterator[Finding]:
    if SHARED_MEMORY.is_dir():
        free = shutil.disk_usage(SHARED_MEMORY).free
        detail = f"{free / _GIB:.2f} GiB free"
        yield (
            ok("/dev/shm", detail)
            if free >= _GIB
            else of_kind("/dev/shm", "shm-too-small", detail, Status.WARNING)
        )
    folders = (observed.interpreter.folder, Path(tempfile.gettempdir()), observed.installation.prefixes[0])
    free, folder = min(
        (shutil.disk_usage(folder).free, folder) for folder in folders if os.access(folder, os.W_OK)
    )
    detail = f"{free / _GIB:.1f} GiB free at {folder}"
    status = Status.FAULT if free < _GIB / 10 else Status.WARNING
    yield ok("disk", detail) if free >= 2 * _GIB else of_kind("disk", "no-space-left", detail, status)


def _added_to(manifest: dict[str, Any], name: str) -> Iterator[str]:
    entry = manifest.get("environments", {}).get(name, [])
    entry = entry if isinstance(entry, dict) else {"features": entry}
    tables = [entry, *(manifest.get("feature", {}).get(feature, {}) for feature in entry.get("features", ()))]
    tables += [] if entry.get("no-default-feature") else [manifest]
    tables += [target for table in tables for target in table.get("target", {}).values()]
    for table in tables:
        yield from (*table.get("dependencies", ()), *table.get("pypi-dependencies", ()))


def pixi_additions(observed: Observations, root: Path, name: str) -> Iterator[Finding]:
    """pixi installs these into its own, empty environment, which ours stands in front of."""
    try:
        manifest = tomllib.loads((root / "pixi.toml").read_text("utf-8-sig"))
    except ValueError as error:
        yield Finding("pixi add", Status.FAULT, f"pixi.toml is not TOML: {error}", fix="Undo the last edit.")
        return
    pixi_prefix = root / ".pixi" / "envs" / name

    def is_reachable_program(package: str) -> bool:
        in_ours = any((prefix / "bin" / package).exists() for prefix in observed.installation.prefixes)
        is_python = any(pixi_prefix.glob(f"lib/python*/site-packages/{package}*"))
        return (pixi_prefix / "bin" / package).exists() and not in_ours and not is_python

    if idle := sorted(
        {package for package in _added_to(manifest, name) if not is_reachable_program(package)}
    ):
        fix = (
            f"Remove them there. Then `pip install` them in `pixi shell -e {name}`, or run "
            f"`{COMMAND} lock {name} --add PACKAGE`, then build-all."
        )
        yield Finding(
            "pixi add", Status.FAULT, f"no effect on {name}: {', '.join(idle)} in pixi.toml", fix=fix
        )
    else:
        yield ok("pixi add", f"pixi.toml adds nothing that {name} would ignore")
