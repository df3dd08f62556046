"""The command line. It only parses and prints: one module a command, each with a function `run`."""

import errno
import importlib
import os
import pkgutil
import sys
import traceback

import typer

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.redact import redact

_FULL_DISK_ADVICE = f"\nFree some (`{COMMAND} prune`), or move PCDET_ENV_HOME and PCDET_ENV_CACHE."


def command_names() -> list[str]:
    modules = pkgutil.iter_modules(__path__)
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def _app(requested: str) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Locked, built and checked environments for OpenPCDet.")(lambda: None)
    names = command_names()
    # Importing only the command that was asked for keeps the quick ones quick.
    for name in [requested] if requested in names else names:
        app.command(name)(importlib.import_module(f"{__name__}.{name.replace('-', '_')}").run)
    return app


def _run() -> int:
    try:
        _app(sys.argv[1] if len(sys.argv) > 1 else "")(prog_name="pcdet-env")
    except SystemExit as stop:
        return int(stop.code or 0)
    except (UserError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        print(redact(f"error: {error}{_FULL_DISK_ADVICE if is_full else ''}"), file=sys.stderr)
    except Exception:
        # A fault of ours. Its traceback is for a bug report, where a password must not go either.
        print(redact(traceback.format_exc()), end="", file=sys.stderr)
    return 1


def main() -> None:
    status = _run()
    if "rattler" in sys.modules:
        # Its threads may still call into Python, which crashes an interpreter that is shutting down.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
