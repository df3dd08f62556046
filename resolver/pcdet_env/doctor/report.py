"""A report as JSON and as text, and the differences between two."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from pcdet_env.base.documents import require_format
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import write_text
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.redact import redact

FORMAT = 1
Report = dict[str, Any]

VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CUDA_HOME", "CUDA_PATH", "CUDA_VISIBLE_DEVICES"),
    *("TORCH_CUDA_ARCH_LIST", "CUMM_CUDA_ARCH_LIST", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"),
)
"""The only ones that a report lists."""
_SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS(W|PHRASE|$|_)|CREDENTIAL|AUTH($|_(?!SOCK))|(API|_)KEY($|_)|_PAT$", re.I
)
_SHORTEST_SECRET = 6
_MAX_BYTES = 16 << 20
_LABELS = {"ok": "ok", "skipped": "-", "warning": "warn", "fault": "FAULT"}


def without_secrets(value: Any, variables: Mapping[str, str]) -> Any:
    """Error messages and flags can quote anything, so every string is cleaned."""
    secrets = [
        text
        for name, text in variables.items()
        if _SECRET_NAME.search(name) and len(text) >= _SHORTEST_SECRET
    ]

    def clean(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: clean(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return list(map(clean, item))
        if not isinstance(item, str):
            return item
        for secret in sorted(secrets, key=len, reverse=True):
            item = item.replace(secret, "***")
        return redact(item.encode(errors="replace").decode())

    return clean(value)


def read(path: Path) -> Report:
    try:
        with path.open("rb") as file:
            saved: Report = json.loads(file.read(_MAX_BYTES))
        require_format(saved, FORMAT, path)
        _flat(saved)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. `doctor --save FILE` writes a report."
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{path} is not a report. `{COMMAND} doctor --save FILE` writes one.") from None
    return saved


def writable(path: Path) -> Path:
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot save to {path}. Name a file in a folder that you may write to.")
    return path


def write(path: Path, report: Report) -> None:
    write_text(path, json.dumps(report, indent=1) + "\n")


def _flat(report: Report) -> dict[str, str]:
    values = {
        f"{group} {name}": str(value)
        for group, table in report["setup"].items()
        for name, value in table.items()
    }
    machine = report["machine"]
    values["machine GPUs"] = ", ".join(f"{gpu['name']} ({gpu['arch']})" for gpu in machine["gpus"]) or "none"
    values |= {f"machine {name}": str(machine[name]) for name in ("driver", "glibc") if machine[name]}
    by_severity = sorted(report["checks"], key=lambda check: list(_LABELS).index(check["status"]))
    return values | {f"check {check['check']}": check["status"] for check in by_severity}


def changes(before: Report, now: Report) -> list[dict[str, str | None]]:
    old, new = _flat(before), _flat(now)
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return [{"what": name, "before": old.get(name), "now": new.get(name)} for name in names]


def _check_lines(checks: list[dict[str, Any]]) -> Iterator[str]:
    indent = " " * 25
    # Seven stale modules need their fix said once.
    for (cause, fix), group in groupby(checks, key=lambda check: (check["cause"], check["fix"])):
        for check in group:
            yield f"{_LABELS[check['status']]:6} {check['check']:17} " + check["detail"].replace(
                "\n", "\n" + indent
            )
        if cause:
            yield f"{indent}{check['id']}: {cause}"
        if fix:
            yield f"{indent}Fix: {fix}"


def as_text(report: Report) -> str:
    lines = [*report["notes"], *_check_lines(report["checks"]), ""]
    if "changes" in report:
        lines.append("Changed since the saved report:" if report["changes"] else "Nothing has changed.")
        for change in report["changes"]:
            before, now = ("(absent)" if change[key] is None else change[key] for key in ("before", "now"))
            lines.append(f"  {change['what']}: {before} -> {now}")
    statuses = [check["status"] for check in report["checks"]]
    return "\n".join([*lines, f"Faults: {statuses.count('fault')}. Warnings: {statuses.count('warning')}."])
