"""`wheels`: writes our wheels, and those that they and OpenPCDet need, into a folder."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing
from pcdet_env.base.progress import Progress
from pcdet_env.export import needs
from pcdet_env.export.building import BuiltWheels
from pcdet_env.export.goal import Goal
from pcdet_env.export.packages import packages
from pcdet_env.export.session import Session, session
from pcdet_env.export.staging import Installer, Stage, pins
from pcdet_env.export.wheel_folder import FORMAT, Description, describe
from pcdet_env.model.version import Version
from pcdet_env.store import uv
from pcdet_env.store.fetcher import FetcherFailed, run_fetcher
from pcdet_env.workspace.session import building

_OLD_PLATFORM_NAMES = ("manylinux1_x86_64", "manylinux2010_x86_64", "manylinux2014_x86_64")


def _others(goal: Goal, numpy: Version | None, scratch: Path) -> dict[str, str]:
    """The versions of what is not ours. numpy is left out, so that installing them can never change it."""
    platform = f"x86_64-manylinux_2_{goal.glibc.parts[1]}"
    options = [f"--python-version={goal.python}", f"--python-platform={platform}"]
    series = f"{sys.version_info.major}.{sys.version_info.minor}"
    stage = Stage(scratch, Installer(Path(sys.executable), series, options), {})
    wanted_numpy = f"numpy=={numpy}.*" if numpy else needs.numpy_requirement(goal.torch.version)
    requirements = [wanted_numpy, *packages().imported.values(), *packages().required.values()]
    try:
        versions = stage.resolve(requirements, needs.floors(numpy))
    except uv.UvFailed as failure:
        raise UserError(f"What OpenPCDet imports cannot be had for {goal}:\n{failure}") from None
    return {name: version for name, version in versions.items() if name != "numpy"}


def _download(versions: Mapping[str, str], goal: Goal, folder: Path) -> None:
    """By pip, since uv keeps no wheel files."""
    platforms = [f"manylinux_2_{minor}_x86_64" for minor in range(goal.glibc.parts[1], 4, -1)]
    command: list[str | Path] = [sys.executable, "-I", "-m", "pip", "download", "--no-deps", "--no-input"]
    command += [f"--platform={platform}" for platform in (*platforms, *_OLD_PLATFORM_NAMES)]
    command += ["--quiet", "--only-binary=:all:", f"--python-version={goal.python}", "-d", folder]
    try:
        run_fetcher(
            Children(), [*command, *pins(versions)], PIP_REQUIRE_VIRTUALENV="0", PIP_CONSTRAINT=os.devnull
        )
    except FetcherFailed as failure:
        raise UserError(
            f"Wheels could not be downloaded:\n{failure}\n"
            "Check the network and pip's index settings (`pip config list`), then rerun."
        ) from None


def _write(goal: Goal, numpy: Version | None, folder: Path, run: Session) -> Path:
    others = _others(goal, numpy, run.scratch / "stage")
    with building(run.workspace, run.progress) as builder:
        ours = BuiltWheels(goal, builder, run.scratch / "wheels", is_compressed=True)
        made = ours.provide(ours.wheels)
    with run.progress.step(f"Fetching {len(others)} wheels that OpenPCDet and spconv need"):
        _download(others, goal, made)
    for wheel in made.glob("*.whl"):
        with replacing(folder / wheel.name) as partial:
            shutil.copyfile(wheel, partial)
    # The others are not pinned, so that pip keeps the versions that an environment has.
    requirements = pins({wheel.name: wheel.version for wheel in ours.wheels.values()})
    description = Description(FORMAT, goal.python, ours.cuda, ours.archs, ours.glibc, ours.wheels)
    return describe(folder, description, [*requirements, *packages().imported.values()])


def write_wheels(goal: Goal, numpy: Version | None, folder: Path, progress: Progress) -> Path:
    """Returns the list for pip. It and the description come last, so a set that has them is whole."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the wheels.")
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise UserError(f"You may not write to {folder}. Name another folder for the wheels.")
    with session(folder, progress) as run:
        return _write(goal, numpy, folder, run)
