"""Which Python to examine, and in what shell."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND, UVX
from pcdet_env.workspace.check import activated
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.record import read_record


@dataclass(frozen=True)
class Interpreter:
    python: Path
    variables: Mapping[str, str]
    folder: Path
    """The working directory."""


def _callers_shell(variables: Mapping[str, str]) -> dict[str, str]:
    """Undoes what a plain `pixi run` or `uvx` did to reach the tools, which are never the interpreter."""
    shell = dict(variables)
    if shell.get("PIXI_ENVIRONMENT_NAME") == "default" and shell.get("CONDA_PREFIX"):
        tools = Path(shell.pop("CONDA_PREFIX"), "bin")
    elif UVX:
        tools = Path(sys.prefix, "bin")
    else:
        return shell
    folders = shell.get("PATH", "").split(os.pathsep)
    return shell | {"PATH": os.pathsep.join(folder for folder in folders if Path(folder) != tools)}


def _python_on(path: str) -> Path | None:
    folders = path.split(os.pathsep)
    found = (shutil.which(name, path=folder) for folder in folders for name in ("python", "python3"))
    return next((Path(python).absolute() for python in found if python), None)


def named(python: Path, variables: Mapping[str, str]) -> Interpreter:
    """`python` is an interpreter, an environment's folder, or a command. Its bin/ goes first on PATH."""
    shell, given = _callers_shell(variables), python.expanduser()
    found = _python_on(f"{given}/bin{os.pathsep}{given}") if given.is_dir() else None
    if not found and (
        program := shutil.which(given.absolute()) or shutil.which(given, path=shell.get("PATH"))
    ):
        found = Path(program).absolute()  # never resolved: a venv's python is a link
    if not found:
        raise UserError(f"{python} is not a Python. Name an interpreter, or the folder of an environment.")
    folders = [found.parent]
    # A venv made from a conda environment uses that one's compilers.
    if ((base := found.resolve().parent.parent) / "conda-meta").is_dir():
        shell["CONDA_PREFIX"] = str(base)
        folders.append(base / "bin")
    shell["PATH"] = os.pathsep.join([*map(str, folders), shell.get("PATH", os.defpath)])
    return Interpreter(found, shell, Path.cwd())


def of_the_caller(variables: Mapping[str, str]) -> Interpreter | None:
    shell = _callers_shell(variables)
    python = _python_on(shell.get("PATH", ""))
    if python and python.parent.match("envs/unbuilt"):
        name = shell.get("PIXI_ENVIRONMENT_NAME", "")
        raise UserError(f"The environment {name} is not built yet. Run: {COMMAND} build-all {name}")
    return Interpreter(python, shell, Path.cwd()) if python else None


def is_in_an_environment(interpreter: Interpreter) -> bool:
    prefix = interpreter.python.parent.parent
    is_tools = prefix.resolve() == Path(sys.prefix).resolve()
    is_conda_base = (prefix / "envs").is_dir() and (prefix / "condabin").is_dir()
    is_environment = (prefix / "pyvenv.cfg").is_file() or (prefix / "conda-meta").is_dir()
    return is_environment and not is_tools and not is_conda_base


def best_built(root: Path | None, variables: Mapping[str, str]) -> tuple[str, Interpreter] | None:
    """The built environment with CUDA and the newest torch, entered as `pixi shell` would."""
    workspace = Workspace.find(root) if root else None
    built = workspace.built() if workspace else {}
    if not built:
        return None
    specs = {name: read_record(prefix).spec for name, prefix in built.items()}
    name = max(specs, key=lambda name: (bool(specs[name].cuda), specs[name].torch))
    command = activated(built[name], "env", "-0")
    listing = subprocess.run(command, env=_callers_shell(variables), capture_output=True, check=False).stdout
    shell = dict(entry.split("=", 1) for entry in os.fsdecode(listing).split("\0") if "=" in entry)
    return name, Interpreter(built[name] / "bin" / "python", shell, Path.cwd())
