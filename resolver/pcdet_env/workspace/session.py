"""One run that changes a workspace: it holds the workspace's lock, a log and a scratch folder."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from pcdet_env.base.errors import UserError
from pcdet_env.base.files import cache_folder, home_folder, require_plain_path
from pcdet_env.base.progress import Progress
from pcdet_env.base.waiting import holding
from pcdet_env.workspace.home import Workspace, is_same_folder

if TYPE_CHECKING:
    from pcdet_env.base.log import Log
    from pcdet_env.builder.builder import Builder

_TAIL_LINES = 12


def describe_failure(failure: UserError, log: "Log") -> str:
    """The root cause or first real error of the step that failed."""
    from pcdet_env.base.log import StepFailed
    from pcdet_env.failures.explain import explain_text

    if not isinstance(failure, StepFailed):
        return str(failure)
    explanation = explain_text(failure.output)
    known = explanation.causes or explanation.first_error
    detail = explanation.as_text() if known else "\n".join(failure.output.strip().splitlines()[-_TAIL_LINES:])
    return "\n".join(filter(None, [str(failure), detail, f"Full log: {log.path}"]))


def exclusive(workspace: Workspace, progress: Progress) -> AbstractContextManager[None]:
    return holding(FileLock(workspace.lock_file), progress, "Waiting for another run in this workspace")


def discard_unless_linked(workspace: Workspace, folder: Path) -> bool:
    """Ends the time of a folder from `Workspace.new_folder`. True if that deleted it."""
    is_linked = any(is_same_folder(folder, prefix) for prefix in workspace.linked())
    is_deleted = not is_linked and folder.exists()
    if is_deleted:
        shutil.rmtree(folder, ignore_errors=True)
    if is_linked or not folder.exists():
        workspace.unfinished.forget(folder)
    return is_deleted


def clear_leftovers(workspace: Workspace) -> list[Path]:
    """Deletes and returns what killed runs left. Call it under `exclusive`."""
    return [folder for folder in workspace.unfinished.paths() if discard_unless_linked(workspace, folder)]


@contextmanager
def _scratch_folder(workspace: Workspace) -> Iterator[Path]:
    folder = workspace.new_folder("scratch")
    try:
        yield folder
    finally:
        discard_unless_linked(workspace, folder)


@contextmanager
def building(workspace: Workspace, progress: Progress) -> Iterator["Builder"]:
    """Call it under `exclusive`."""
    from pcdet_env.base.log import Log, StepFailed
    from pcdet_env.builder.builder import Builder

    require_plain_path(home_folder(), "PCDET_ENV_HOME")
    require_plain_path(cache_folder(), "PCDET_ENV_CACHE")
    clear_leftovers(workspace)
    for folder in (workspace.folder / "logs", workspace.build_area):
        folder.mkdir(parents=True, exist_ok=True)
    log = Log(workspace.folder / "logs" / time.strftime(f"%Y%m%d-%H%M%S-{os.getpid()}.log"))
    with (
        FileLock(workspace.store_lock_file),
        _scratch_folder(workspace) as scratch,
        closing(Builder(workspace.root, scratch, log, progress)) as builder,
    ):
        try:
            yield builder
        except StepFailed as failure:
            raise UserError(describe_failure(failure, log)) from None
