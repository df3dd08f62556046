"""How the user calls this program, so that advice can be typed as it is printed."""

import os
import shlex
import sys
from pathlib import Path


def _command() -> str:
    # bin/pcdet-env sets this unless it runs as a pixi task. Child processes must not inherit it.
    if launcher := os.environ.pop("PCDET_ENV_CALLED_AS", None):
        return shlex.quote(launcher)
    return "pcdet-env" if Path(sys.argv[0]).name == "pcdet-env" else "pixi run"


COMMAND = _command()
"""What goes before a subcommand's name."""
