"""One log for a whole run, and the child processes that write to it."""

import os
import re
import shlex
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pcdet_env.errors import UserError
from pcdet_env.redact import redact

_NINJA_PROGRESS = re.compile(r"^\W*\[(\d+)/(\d+)\] ")
# Runs a command, and ends its whole process group once standard input closes. The kernel closes that pipe
# however this process dies, so not even kill -9 leaves compilers running. TERM first lets ninja stop its own.
_ON_A_LEASH = """exec 3<&0 </dev/null
{ trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0; } >/dev/null 2>&1 &
exec "$@" 3<&-"""


def fetcher_env() -> dict[str, str]:
    """For pip and apt: the user's proxies and indexes, without the search paths that can break them."""
    breaking = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME")
    kept = {name: value for name, value in os.environ.items() if name not in breaking}
    return kept | {"PYTHONNOUSERSITE": "1"}


class StepFailed(UserError):
    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output
        """The log with only the failed program's lines left, so that line numbers agree."""


@dataclass(frozen=True)
class Result:
    output: str
    cpu_seconds: float
    peak_bytes: int
    """Of the largest single process."""


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._line_count = 0
        self._writer, self._is_stopped = "", False
        self._leashes: set[IO[str]] = set()

    def write(self, text: str, writer: str = "") -> int:
        """Returns the number of the last line written. Programs run at once, so a heading marks each turn."""
        text = redact(text).rstrip("\n") + "\n"
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            if writer not in ("", self._writer):
                text, self._writer = f"==> {writer} <==\n{text}", writer
            file.write(text)
            self._line_count += text.count("\n")
            return self._line_count

    def stop_children(self) -> None:
        self._is_stopped = True
        for leash in list(self._leashes):
            leash.close()

    def run(
        self,
        what: str,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        cwd: Path | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Result:
        """Raises StepFailed, saying that `what` failed, unless the command succeeds."""
        self.write(f"$ {shlex.join(map(str, command))}", what)
        process = subprocess.Popen(
            ["/bin/sh", "-c", _ON_A_LEASH, "sh", *command],
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            process_group=0,
        )
        assert process.stdin and process.stdout
        self._leashes.add(process.stdin)
        if self._is_stopped:
            process.stdin.close()
        lines: list[str] = []
        with process.stdin, process.stdout:
            for line in process.stdout:
                others = self.write(line, what) - len(lines) - 1
                lines += [*["\n"] * others, line]
                if on_progress and (counts := _NINJA_PROGRESS.match(line)):
                    on_progress(int(counts[1]), int(counts[2]))
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        self._leashes.discard(process.stdin)
        output = redact("".join(lines))
        if process.returncode:
            how = f"was killed by signal {-process.returncode}" if process.returncode < 0 else "failed"
            raise StepFailed(f"{what} {how}.", output)
        return Result(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
