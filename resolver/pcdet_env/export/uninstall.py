"""Undoes `install`, and leaves alone what the user has installed since."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.progress import Progress
from pcdet_env.export.environment import Environment
from pcdet_env.export.labels import is_ours
from pcdet_env.export.transaction import Change, Journal, unfinished
from pcdet_env.model.distributions import Distribution, distributions_in, requirements_in
from pcdet_env.model.package import closure


@dataclass(frozen=True)
class Undoing:
    removed: set[str]
    restored: set[str]
    kept: set[str]
    """Added by `install`, but since replaced by the user or needed by a later package."""


def _users_own(environment: Environment, journal: Journal, gone: set[str]) -> list[Distribution]:
    """What the user installed after that change, and what of the change's additions it needs."""
    present = [
        each
        for each in distributions_in(environment.site)
        if not is_ours(each.version) and each.name not in gone
    ]
    needs = {
        each.name: [need.name for need in requirements_in(each.requires, environment.version)]
        for each in present
    }
    later = [each for each in present if each.metadata.name not in journal.metadata]
    needed = closure((each.name for each in later), needs) & journal.added.keys()
    return [each for each in present if each in later or each.name in needed]


def undo(environment: Environment, pending: Sequence[Change], dry_run: bool = False) -> Undoing:
    result = Undoing(set(), set(), set())
    for change in pending:
        spared: set[Path] = set()
        if journal := change.journal():
            own = _users_own(environment, journal, gone=result.removed - result.restored)
            spared = spared.union(*(each.files() for each in own))
            kept = journal.added.keys() & {each.name for each in own}
            removed = journal.added.keys() - kept
            restored = {
                name for name, paths in journal.displaced.items() if spared.isdisjoint(change.paths(paths))
            }
            # What a later change put back, this one may have added.
            result = Undoing(
                result.removed | removed, (result.restored - removed) | restored, result.kept | kept
            )
        if not dry_run:
            change.undo(spared)
    return result


def recover(environment: Environment, progress: Progress) -> None:
    if pending := unfinished(environment.site):
        undo(environment, pending)
        progress.say("An earlier run was interrupted. What it had changed is undone.")
