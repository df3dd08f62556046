"""Links packages into a new prefix, and writes the files that enter it."""

import shlex
import shutil
from pathlib import Path

from pcdet_env.base.files import files_under
from pcdet_env.choice.choose import torch_arch_list
from pcdet_env.model.arch import format_archs
from pcdet_env.store.cache import Cache
from pcdet_env.store.unpacked import link_packages
from pcdet_env.workspace.contents import site_packages
from pcdet_env.workspace.home import SETUP, Workspace
from pcdet_env.workspace.integrity import SEEN_WHOLE, condition_of, confirm_condition
from pcdet_env.workspace.isolation import isolate
from pcdet_env.workspace.pip_guard import write_guard
from pcdet_env.workspace.pip_installs import remember_locked
from pcdet_env.workspace.record import IN_USE, SIZE, Record


def _write_setup(workspace: Workspace, prefix: Path, record: Record) -> None:
    archs = record.archs
    values = {
        "prefix": str(prefix),
        "cuda_home": str(prefix) if record.spec.cuda else "",
        "archs": format_archs(archs),
        "torch_archs": torch_arch_list(record.spec, archs),
        # To CMake, 80 is a cubin with PTX and 80-real the cubin alone.
        "cmake_archs": ";".join(f"{arch.number}{'' if arch.ptx else '-real'}" for arch in archs),
    }
    header = "".join(f"_pcdet_{name}={shlex.quote(value)}\n" for name, value in values.items())
    (prefix / SETUP).mkdir(parents=True)
    (prefix / SETUP / "env.sh").write_bytes(
        header.encode() + (workspace.root / "envs" / "env.sh").read_bytes()
    )
    shutil.copy(workspace.root / "resolver/pcdet_env/builder/jobs.py", prefix / SETUP)
    shutil.copy(workspace.root / "resolver/pcdet_env/workspace/search_paths.py", prefix / SETUP)


def link_workspace(workspace: Workspace, prefix: Path) -> None:
    """Done after the check, which must not depend on what is attached."""
    site = site_packages(prefix)
    assert site
    shutil.copy(workspace.root / "envs" / "start.py", site / "_pcdet_env_start.py")
    (prefix / IN_USE).touch()
    arguments = ", ".join(ascii(str(path)) for path in (prefix, workspace.site, prefix / IN_USE))
    # Python reads .pth files by name, and this one must see the paths that the others added.
    (site / "zz-pcdet-env.pth").write_text(f"import _pcdet_env_start; _pcdet_env_start.enter({arguments})\n")


def install(workspace: Workspace, cache: Cache, prefix: Path, record: Record) -> None:
    link_packages(cache, record.packages, prefix)
    isolate(prefix, record.packages)
    _write_setup(workspace, prefix, record)
    remember_locked(prefix)
    write_guard(prefix, record)
    size = sum(file.lstat().st_size for file in files_under(prefix))
    (prefix / SIZE).write_text(str(size))
    (prefix / SEEN_WHOLE).touch()


def protect_older_build(workspace: Workspace, prefix: Path) -> None:
    """Gives a whole build of release 0.1.0 what a new one has: files of its own, and the guards."""
    condition = condition_of(prefix)
    if condition.record and condition.is_whole:
        isolate(prefix, condition.record.packages)
        write_guard(prefix, condition.record)
        link_workspace(workspace, prefix)
        for replaced in prefix.glob("lib/python3.*/site-packages/pcdet-env-workspace.pth"):
            replaced.unlink(missing_ok=True)
        confirm_condition(prefix)
