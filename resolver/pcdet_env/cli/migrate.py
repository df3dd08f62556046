import sys
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.migrate import files
from pcdet_env.migrate.summary import summary


def run(
    path: Annotated[Path, typer.Argument(help="A source file, or a folder of them.")],
    write: Annotated[bool, typer.Option("--write", help="Apply the changes, keeping FILE.orig.")] = False,
) -> None:
    """Port extension sources and scripts to torch 2. Prints a diff, and what needs porting by hand."""
    target = path.expanduser().resolve()
    base = target if target.is_dir() else target.parent
    ports = files.port_all(target)
    if write:
        print(summary(ports, base, files.write(ports)))
    else:
        # Only the patch goes to standard output, so that it can be saved and applied.
        sys.stdout.buffer.write(files.as_patch(ports, base))
        sys.stdout.flush()
        print(summary(ports, base, None), file=sys.stderr)
