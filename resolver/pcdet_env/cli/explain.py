"""`explain`: the root cause in a log."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND


def run(
    log: Annotated[Path, typer.Argument(help="A build or run log; - is standard input.")] = Path("-"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the causes as JSON.")] = False,
) -> None:
    """Find the root cause in a build or run log, and give its fix."""
    from pcdet_env.failures.explain import explain_file, explain_stream

    if log != Path("-"):
        explanation = explain_file(log)
    elif sys.stdin.isatty():
        raise UserError(f"Name a log file, or pipe one in: `COMMAND 2>&1 | {COMMAND} explain`.")
    else:
        explanation = explain_stream(sys.stdin.buffer)
    if as_json:
        print(json.dumps({"causes": [asdict(cause) for cause in explanation.causes]}, indent=2))
    else:
        print(explanation.as_text())
