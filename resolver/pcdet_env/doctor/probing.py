"""Runs the steps of `inside/probe.py` in a child process, which may crash or hang."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from pcdet_env.doctor.interpreter import Interpreter

_PROBE = Path(__file__).with_name("inside") / "probe.py"
_OUTPUT_LIMIT = 1 << 16
# Looking must change nothing: no byte code is written, and spconv does not start compiling itself.
_PASSIVE = {"PYTHONDONTWRITEBYTECODE": "1", "CUMM_DISABLE_JIT": "1", "SPCONV_DISABLE_JIT": "1"}


@dataclass(frozen=True)
class Outcome:
    facts: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    """The exception, or how the child ended."""
    output: str = ""
    """What the step printed, and its traceback. These often say more than the exception."""

    @property
    def passed(self) -> bool:
        return self.error is None


NOT_REACHED = Outcome(error="not reached: an earlier step crashed or hung")


def _read(log: Path, start: int, end: int) -> str:
    with log.open("rb") as file:
        start = file.seek(max(start, end - _OUTPUT_LIMIT))
        return file.read(end - start).decode(errors="replace") + "\n"


def _run(interpreter: Interpreter, command: Sequence[str | Path], log: Path, seconds: float) -> str:
    """Returns how the child ended."""
    with log.open("wb") as output:
        child = subprocess.Popen(
            command,
            env={**interpreter.variables, **_PASSIVE, "TMPDIR": str(log.parent)},
            cwd=interpreter.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = child.wait(seconds)
    except subprocess.TimeoutExpired:
        return f"no answer in {seconds:g} s (on a slow disk, raise --timeout)"
    finally:
        # Its children too. It is not waited for again: a process stuck in the driver never dies.
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    if status < 0:
        return f"Python crashed: {signal.strsignal(-status)}"
    return f"Python ended early, with status {status}"


def probe(
    interpreter: Interpreter, steps: Sequence[str], seconds: float, **arguments: object
) -> dict[str, Outcome]:
    """The outcome of each step that began: a crash or a hang leaves out the later ones."""
    with tempfile.TemporaryDirectory(prefix="pcdet-doctor-", ignore_cleanup_errors=True) as folder:
        results, given, log = (Path(folder, name) for name in ("results", "arguments", "log"))
        results.touch()
        given.write_text(json.dumps(arguments))
        ending = _run(interpreter, [interpreter.python, _PROBE, results, given, *steps], log, seconds)
        lines = results.read_bytes().split(b"\n")[:-1]
        rows = {row["step"]: row for row in map(json.loads, lines)} or {steps[0]: {"output_from": 0}}
        bounds = pairwise([*(row["output_from"] for row in rows.values()), log.stat().st_size])
        return {
            step: Outcome(row["facts"])
            if "facts" in row
            else Outcome({}, row.get("error", ending), _read(log, *span) + row.get("trace", ending))
            for (step, row), span in zip(rows.items(), bounds, strict=True)
        }
