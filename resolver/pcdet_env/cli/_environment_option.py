"""The option that names an environment of the user's."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.doctor import interpreter
from pcdet_env.export.environment import Environment, open_environment

EnvironmentOption = Annotated[
    Path | None,
    Option(
        "--python", metavar="PATH", help="An interpreter or an environment's folder. Default: the active one."
    ),
]
AttachedInOption = Annotated[
    Path | None,
    Option(
        "--python",
        metavar="PATH",
        help="An environment of your own. Default: the workspace's environments, or else the active one.",
    ),
]


def environment_from(python: Path | None) -> Environment:
    found = interpreter.named(python, os.environ) if python else interpreter.of_the_caller(os.environ)
    if not found:
        raise UserError("There is no Python on PATH. Activate your environment, or name it with --python.")
    return open_environment(found.python, found.variables)


def own_environment(python: Path | None) -> Environment | None:
    """None where the workspace's environments are meant, which share their attachments."""
    if not python and project.find_root():
        return None
    environment = environment_from(python)
    return None if environment.is_locked else environment
