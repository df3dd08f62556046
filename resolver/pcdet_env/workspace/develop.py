"""Makes one environment import pcdet-ops and pcdet-attach from the clone. Its prefix is left as it is."""

import subprocess
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import point_link, write_text
from pcdet_env.base.invocation import COMMAND
from pcdet_env.workspace.check import activated
from pcdet_env.workspace.home import Workspace

_RECIPE = Path("recipes/pcdet-ops")
_LIBRARY = "_native.abi3.so"


def _switch(workspace: Workspace, name: str) -> Path:
    return workspace.site / f"develop-{name}.pth"


def meant(workspace: Workspace, name: str | None, active: str | None) -> str:
    """The named environment, else the one that the caller is in, else the only one."""
    if not (built := list(workspace.built())):
        raise UserError(f"No environment is built yet. Run `{COMMAND} build-all` first.")
    if name is None and active in built:
        name = active
    elif name is None and len(built) == 1:
        name = built[0]
    if name is None or name not in built:
        raise UserError(f"Name a built environment ({', '.join(built)}): `{COMMAND} develop ENV`.")
    return name


def develop(workspace: Workspace, name: str, prefix: Path) -> None:
    """Recompiles what has changed. The switch names the prefix, so a rebuild returns to the package."""
    folder, recipe = workspace.folder / "develop" / name, workspace.root / _RECIPE
    build = 'exec python "$0" "$1" "${CUMM_CUDA_ARCH_LIST:-none}"'
    command = activated(prefix, "bash", "-c", build, recipe / "native_build.py", folder / "build")
    if subprocess.run(command).returncode:
        raise UserError(f"{name} keeps the pcdet-ops that it had. Fix the error above and run this again.")

    # Links keep the library, which differs between environments, out of the shared sources.
    package = folder / "site" / "pcdet_ops"
    package.mkdir(parents=True, exist_ok=True)
    for source in (recipe / "src" / "pcdet_ops").iterdir():
        if source.name != "__pycache__":
            point_link(package / source.name, source)
    point_link(package / _LIBRARY, folder / "build" / _LIBRARY)
    point_link(package.with_name("pcdet_attach"), workspace.root / "recipes/pcdet-attach/src/pcdet_attach")
    is_this_build = f"os.path.realpath(sys.base_prefix) == {str(prefix.resolve())!a}"
    write_text(
        _switch(workspace, name),
        f"import os, sys; {is_this_build} and sys.path.insert(0, {str(package.parent)!a})\n",
    )


def undo(workspace: Workspace, name: str) -> None:
    _switch(workspace, name).unlink(missing_ok=True)
