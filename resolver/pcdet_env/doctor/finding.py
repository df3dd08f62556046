"""One line of a report."""

from dataclasses import dataclass
from enum import Enum

from pcdet_env.check.probing import NOT_REACHED, Outcome
from pcdet_env.failures.explain import explain_text
from pcdet_env.failures.kinds import kind

_DETAIL_LIMIT = 800


class Status(str, Enum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAULT = "fault"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    id: str | None = None
    """The kind of failure, where it is a known one."""
    cause: str | None = None
    fix: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Status.OK, detail)


def skipped(check: str, detail: str) -> Finding:
    return Finding(check, Status.SKIPPED, detail)


def of_kind(check: str, name: str, detail: str, status: Status = Status.FAULT) -> Finding:
    return Finding(check, status, detail, name, kind(name).cause, kind(name).fix)


def from_failure(check: str, outcome: Outcome, fix: str) -> Finding:
    """The fault that a failed step shows. `fix` serves where that is of no known kind."""
    if outcome is NOT_REACHED:
        return skipped(check, str(outcome.error))
    causes = explain_text(outcome.output).causes
    # A log can only guess at this one; the spconv check knows.
    if known := next((cause for cause in causes if cause.id != "spconv-numpy2-fpe"), None):
        return of_kind(check, known.id, known.evidence)
    if str(outcome.error).startswith("no answer in"):
        fix = f"On a slow disk, raise --timeout. Otherwise: {fix}"
    return Finding(check, Status.FAULT, str(outcome.error).strip()[:_DETAIL_LIMIT], fix=fix)
