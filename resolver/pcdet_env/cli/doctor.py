"""`doctor`: checks an environment, and gives the fix for each fault."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import write_text
from pcdet_env.cli._machine_options import DriverOption, FromOption, GpuOption, machine_from


def run(
    python: Annotated[
        Path | None, Option(metavar="PATH", help="Another Python, or an environment's folder, to examine.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Record this set-up, for --diff.")] = None,
    diff: Annotated[Path | None, Option(metavar="FILE", help="Show what has changed since --save.")] = None,
    timeout: Annotated[float, Option(min=0.1, metavar="SECONDS", help="The limit for each probe.")] = 180,
    gpu: GpuOption = None,
    driver: DriverOption = None,
    from_file: FromOption = None,
) -> None:
    """Check the active environment, or any other, and give the fix for each fault."""
    from pcdet_env.doctor import examine, report

    before = diff and report.read(diff.expanduser())
    save = save and save.expanduser()
    if save and (save.is_dir() or not os.access(save.parent, os.W_OK)):
        raise UserError(f"Cannot save to {save}. Name a file in a folder that you may write to.")
    root = project.find_root()
    interpreter, notes = examine.choose_interpreter(python, root, os.environ, timeout)
    result = examine.examine(interpreter, machine_from(gpu, driver, from_file), root, timeout) | {
        "notes": notes
    }
    if save:
        write_text(save, json.dumps(result, indent=1) + "\n")
    if before:
        result["changes"] = report.changes(before, result)
    print(json.dumps(result, indent=2) if as_json else report.as_text(result))
    raise Exit(0 if result["ok"] else 1)
