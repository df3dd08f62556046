"""Runs steps of the program in `inside/` in a child process, which may crash or hang."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).with_name("inside")
_OUTPUT_LIMIT = 1 << 16
# Looking must change nothing: spconv does not start compiling itself.
_PASSIVE = {"CUMM_DISABLE_JIT": "1", "SPCONV_DISABLE_JIT": "1"}
# Importing OpenCV lets OpenMP start fewer threads on a busy machine, and oneDNN then waits for ever.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Outcome:
    facts: Mapping[str, Any] = field(default_factory=dict)
    error: str | None = None
    """The exception, or how the child ended."""
    output: str = ""
    """What the step printed, and its traceback. These often say more than the exception."""
    unavailable: str | None = None
    """What other jobs did to the card, where that is why the step failed."""

    @property
    def passed(self) -> bool:
        return self.error is None


NOT_REACHED = Outcome(error="not reached: an earlier step crashed or hung")


def _read(log: Path, start: int, end: int) -> str:
    with log.open("rb") as file:
        start = file.seek(max(start, end - _OUTPUT_LIMIT))
        return file.read(end - start).decode(errors="replace") + "\n"


def _ending(exit_code: int | None, seconds: float) -> str:
    if exit_code is None:
        return f"no answer in {seconds:g} s"
    if exit_code < 0:
        return f"Python crashed: {signal.strsignal(-exit_code)}"
    return f"Python ended early, with exit code {exit_code}"


@dataclass(frozen=True)
class Prober:
    python: Sequence[str | Path]
    """The command that starts the examined Python."""
    variables: Mapping[str, str]
    folder: Path
    """The working directory."""
    seconds: float
    """The limit for each child."""
    program: Path = PROGRAM
    name: str = ""
    """The environment's, for a program of a workspace's own."""

    def seeing(self, cards: str) -> "Prober":
        return replace(self, variables={**self.variables, "CUDA_VISIBLE_DEVICES": cards})

    def _exit_code(self, request: Mapping[str, object], log: Path) -> int | None:
        with log.open("wb") as output:
            child = subprocess.Popen(
                [*self.python, "-B", "-u", self.program, json.dumps(request)],
                env={**self.variables, **_PASSIVE, **_ONE_THREAD, "TMPDIR": str(log.parent)},
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            return child.wait(self.seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            # Its children too. It is not waited for again: a process stuck in the driver never dies.
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

    def run(self, steps: Sequence[str], device: str = "cpu", **arguments: object) -> dict[str, Outcome]:
        """The outcome of each step that began: a crash or a hang leaves out the later ones.

        A program that reports no step is judged by its exit code alone.
        """
        with tempfile.TemporaryDirectory(prefix="pcdet-check-", ignore_cleanup_errors=True) as folder:
            results, log = Path(folder, "results"), Path(folder, "log")
            results.touch()
            Path(folder, "arguments").write_text(json.dumps({"device": device, **arguments}))
            exit_code = self._exit_code({"name": self.name, "steps": steps, "folder": folder}, log)
            ending = _ending(exit_code, self.seconds)
            rows = {row["step"]: row for row in map(json.loads, results.read_bytes().split(b"\n")[:-1])}
            if not rows and exit_code != 0:
                rows = {steps[0]: {"output_from": 0}}
            bounds = pairwise([*(row["output_from"] for row in rows.values()), log.stat().st_size])
            outcomes = {}
            for (step, row), span in zip(rows.items(), bounds, strict=True):
                if "facts" in row:
                    outcomes[step] = Outcome(row["facts"])
                else:
                    output = _read(log, *span) + row.get("trace", ending)
                    outcomes[step] = Outcome({}, row.get("error", ending), output, row.get("unavailable"))
            return outcomes
