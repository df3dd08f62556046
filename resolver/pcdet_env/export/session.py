"""One run of `install`, `uninstall` or `wheels`. Each target gets a workspace that belongs to no clone."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base import project
from pcdet_env.base.files import home_folder, short_digest
from pcdet_env.base.progress import Progress
from pcdet_env.workspace.home import Workspace
from pcdet_env.workspace.session import exclusive


@dataclass(frozen=True)
class Session:
    workspace: Workspace
    scratch: Path
    progress: Progress


@contextmanager
def session(target: Path, progress: Progress) -> Iterator[Session]:
    """Only one run at a time changes `target`."""
    name = f"install-{short_digest(bytes(target.resolve()))}"
    workspace = Workspace(project.envs_folder().parent, home_folder() / "workspaces" / name)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with exclusive(workspace, progress):
        # Not one of the workspace's own scratch folders, which every build clears away.
        scratch = workspace.folder / "work"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield Session(workspace, scratch, progress)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
