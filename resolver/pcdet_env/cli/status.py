import json
from typing import Annotated

import typer

from pcdet_env.base import project
from pcdet_env.base.documents import plain
from pcdet_env.base.invocation import COMMAND
from pcdet_env.model.arch import format_archs
from pcdet_env.workspace.status import Status, statuses

_HEADLINE_PACKAGES = ("python", "pytorch", "cuda-nvcc", "gxx", "spconv", "pcdet-ops")
_MOST_CHANGES = 5
_ADVICE = {
    "not built": " (`{}`)",
    "outdated": ": its lock or a recipe has changed (`{}`)",
    "changed": ": locked packages are not as they were installed (`{}` repairs it, and keeps your edits)",
    "damaged": " (`{}`)",
}


def _as_text(status: Status) -> str:
    advice = _ADVICE.get(status.state, "").format(f"{COMMAND} build-all {status.name}")
    problems = [*status.changes[:_MOST_CHANGES], status.spec_fault]
    if len(status.changes) > _MOST_CHANGES:
        problems.append(f"and {len(status.changes) - _MOST_CHANGES} more packages, which --json lists")
    heading = "\n  ".join([f"{status.name}: {status.state}{advice}", *filter(None, problems)])
    if not status.packages:
        return heading
    headline = [f"{name} {status.packages[name]}" for name in _HEADLINE_PACKAGES if name in status.packages]
    rows = {
        "built": f"{status.built}; previous build: {status.previous or 'none'}",
        "packages": f"{len(status.packages)}, {(status.size or 0) / 1e9:.1f} GB: {', '.join(headline)}",
        "archs": format_archs(status.archs),
        "from pip": ", ".join(status.pip_installs),
        "replaced": status.replaced
        and f"{', '.join(status.replaced)}: pip's version, which a pip install needs",
        "python": status.python,
        "env.sh": status.env_sh,
    }
    return "\n".join([heading, *(f"  {title:10}{text}" for title, text in rows.items() if text)])


def run(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every package.")] = False,
) -> None:
    """List the environments, with the paths that editors and job scripts need."""
    found = statuses(project.root())
    print(json.dumps(plain(found), indent=2) if as_json else "\n".join(map(_as_text, found)))
