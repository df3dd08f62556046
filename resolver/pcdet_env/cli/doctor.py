"""`doctor`: checks an environment, and gives the fix for each fault."""

import json
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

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

    result = examine.examine(python, machine_from(gpu, driver, from_file), timeout, save, diff)
    print(json.dumps(result, indent=2) if as_json else report.as_text(result))
    raise Exit(0 if result["ok"] else 1)
