import json
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.documents import plain
from pcdet_env.model.arch import format_archs
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.status import Status, statuses

_HEADLINE_PACKAGES = ("python", "pytorch", "cuda-nvcc", "gxx", "spconv", "pcdet-ops")
_ADVICE = {
    "not built": " (`pixi run build-all {}`)",
    "outdated": ": its lock or a recipe has changed (`pixi run build-all {}`)",
    "damaged": " (`pixi run build-all {}`)",
}


def _as_text(status: Status) -> str:
    heading = f"{status.name}: {status.state}{_ADVICE.get(status.state, '').format(status.name)}"
    if not status.packages:
        return heading
    headline = [f"{name} {status.packages[name]}" for name in _HEADLINE_PACKAGES if name in status.packages]
    rows = {
        "built": f"{status.built}; previous build: {status.previous or 'none'}",
        "packages": f"{len(status.packages)}, {(status.size or 0) / 1e9:.1f} GB: {', '.join(headline)}",
        "archs": format_archs(status.archs),
        "from pip": ", ".join(status.pip_installs),
        "python": status.python,
        "env.sh": status.env_sh,
    }
    return "\n".join([heading, *(f"  {title:10}{text}" for title, text in rows.items() if text)])


def run(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every package.")] = False,
) -> None:
    """List the environments, with the paths that editors and job scripts need."""
    found = statuses(Workspace.open(project.root()))
    print(json.dumps(plain(found), indent=2) if as_json else "\n".join(map(_as_text, found)))
