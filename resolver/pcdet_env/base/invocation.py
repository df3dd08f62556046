"""How the user calls this program, so that advice can be typed as it is printed."""

import os
import shlex
import sys
from pathlib import Path

from pcdet_env.base.redact import redact


def _uvx() -> list[str]:
    """The words of the `uvx` command that started this program, up to its arguments. Empty if none did."""
    parent = Path(f"/proc/{os.getppid()}/cmdline")
    if "UV" not in os.environ or not os.access(parent, os.R_OK):  # uv sets UV for its children
        return []
    words = os.fsdecode(parent.read_bytes()).split("\0")[:-1]
    is_tool_run = words[1:3] in (["tool", "uvx"], ["tool", "run"])
    return ["uvx", *words[3 : len(words) - len(sys.argv[1:])]] if is_tool_run else []


UVX = _uvx()


def _command() -> str:
    # bin/pcdet-env sets this unless it runs as a pixi task. Child processes must not inherit it.
    if launcher := os.environ.pop("PCDET_ENV_CALLED_AS", None):
        return shlex.quote(launcher)
    if UVX:
        return redact(shlex.join(UVX))
    return "pcdet-env" if Path(sys.argv[0]).name == "pcdet-env" else "pixi run"


COMMAND = _command()
"""What goes before a subcommand's name."""
