"""One log for a whole run, and the running of the programs that write to it."""

import re
import shlex
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.redact import redact

_NINJA_PROGRESS = re.compile(r"^\W*\[(\d+)/(\d+)\] ")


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
        self.path, self.children = path, Children()
        self._lock = threading.Lock()
        self._line_count = 0
        self._writer = ""

    def write(self, text: str, writer: str = "") -> int:
        """Returns the number of the last line written. Programs run at once, so a heading marks each turn."""
        text = redact(text).rstrip("\n") + "\n"
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            if writer not in ("", self._writer):
                text, self._writer = f"==> {writer} <==\n{text}", writer
            file.write(text)
            self._line_count += text.count("\n")
            return self._line_count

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
        lines: list[str] = []

        def on_line(line: str) -> None:
            line_number = self.write(line, what)
            # Blank lines stand for those of other programs, so that this one keeps its number in the log.
            lines.extend(["\n"] * (line_number - 1 - len(lines)))
            lines.append(line)
            if on_progress and (counts := _NINJA_PROGRESS.match(line)):
                on_progress(int(counts[1]), int(counts[2]))

        exit_code, usage = self.children.run(command, env, on_line, cwd)
        output = redact("".join(lines))
        if exit_code:
            how = f"was killed by signal {-exit_code}" if exit_code < 0 else "failed"
            raise StepFailed(f"{what} {how}.", output)
        return Result(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
