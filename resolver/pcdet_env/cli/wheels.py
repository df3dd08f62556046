import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.cli import _machine_options as options
from pcdet_env.cli._environment_option import environment_from
from pcdet_env.cli._progress import ConsoleProgress

_PYTHON_VERSION = re.compile(r"\s*(py)?[\d.]+\s*")


def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write them.")],
    python: Annotated[
        str | None,
        Option(
            metavar="PATH|VERSION", help="An environment, or a version such as 3.12. Default: the active one."
        ),
    ] = None,
    torch: Annotated[str | None, Option(metavar="VERSION", help="Such as 2.11.")] = None,
    cuda: Annotated[str | None, Option(metavar="VERSION", help="torch's, such as 13.0, or `none`.")] = None,
    numpy: Annotated[str | None, Option(metavar="VERSION", help="Such as 1.26. Default: the newest.")] = None,
    arch: options.ArchOption = None,
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    glibc: options.GlibcOption = None,
    from_file: options.FromOption = None,
) -> None:
    """Write what `install` installs as wheels, for an environment or for given versions."""
    from pcdet_env.export.environment import read_contents
    from pcdet_env.export.goal import exact_version, goal_of, goal_of_versions
    from pcdet_env.export.wheels import write_wheels

    archs, machine = options.constraints_from(arch).archs, options.machine_from(gpu, driver, from_file, glibc)
    numpy_version = exact_version("numpy", numpy) if numpy else None
    is_path = python and not _PYTHON_VERSION.fullmatch(python)
    if is_path and (torch or cuda):
        raise UserError("An environment has its versions already. Give either its path or versions.")
    if is_path or not (python or torch or cuda):
        environment = environment_from(Path(python) if python else None)
        contents = read_contents(environment, ())
        goal, numpy_version = goal_of(environment, contents, machine, archs), numpy_version or contents.numpy
    else:
        goal = goal_of_versions(python, torch, cuda, machine, archs)
    progress, folder = ConsoleProgress(), folder.expanduser()
    progress.say("\n".join([f"Wheels for {goal}", *goal.notes]))
    listing = write_wheels(goal, numpy_version, folder.absolute(), progress)
    place, requirements = shlex.quote(str(folder)), shlex.quote(str(folder / listing.name))
    progress.say(f"Wrote {folder}. Install from it with either of these:")
    progress.say(f"  {COMMAND} install --wheels {place}")
    progress.say(f"  pip install --no-index --find-links {place} -r {requirements}")
