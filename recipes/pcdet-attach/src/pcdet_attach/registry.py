"""The saved list of attached checkouts."""

import json
import os
import shlex
import sys
from pathlib import Path

FILE_NAME = "attached.json"
HOOK_NAME = "pcdet_attach.pth"
FORMAT = 1

Attached = dict[str, list[str]]
"""Each checkout's real path, the last attached last, with the fixes that are switched off for it."""


def command(*arguments: str) -> str:
    """How to run pcdet-env for this environment. It is the user's own if this package came as a wheel."""
    if any(Path(__file__).parents[1].glob("pcdet_attach-*+pcdet.*")):
        return shlex.join(["pcdet-env", *arguments, "--python", sys.executable])
    return shlex.join(["pixi", "run", *arguments])


def read(site: Path) -> Attached:
    """Raises ValueError, with a message for the user, if the list cannot be used."""
    path = site / FILE_NAME
    try:
        saved = json.loads(path.read_bytes())
        if saved["format"] <= FORMAT:
            return {str(entry["path"]): list(entry["off"]) for entry in saved["checkouts"]}
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        attach = command("attach", "PATH")
        raise ValueError(f"{path} is damaged. Delete it and run `{attach}` again.") from None
    raise ValueError(f"{path} was written by a newer pcdet-env. Update, or delete it and attach again.")


def read_on_path() -> Attached:
    """`attach` keeps the list beside its .pth file, in a folder that is therefore on sys.path."""
    hooks = (Path(folder, HOOK_NAME) for folder in sys.path)
    # Path.is_file would raise for a folder that this user may not read.
    return next((read(hook.parent) for hook in hooks if os.path.isfile(hook)), {})  # noqa: PTH113


def dumps(attached: Attached) -> str:
    checkouts = [{"path": path, "off": off} for path, off in attached.items()]
    return json.dumps({"format": FORMAT, "checkouts": checkouts}, indent=1) + "\n"
