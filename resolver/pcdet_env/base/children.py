"""Child processes that never outlive this one."""

import os
import resource
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

# Runs a command, and ends its whole process group once standard input closes. The kernel closes that pipe
# however this process dies, so not even kill -9 leaves compilers running. TERM first lets ninja stop its own.
_END_WITH_PARENT = """exec 3<&0 </dev/null
{ trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0; } >/dev/null 2>&1 &
exec "$@" 3<&-"""


class Children:
    def __init__(self) -> None:
        self._stdin_pipes: set[IO[str]] = set()
        self._is_stopped = False

    def stop(self) -> None:
        """Also those that another thread starts later."""
        self._is_stopped = True
        for pipe in list(self._stdin_pipes):
            pipe.close()

    def run(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str],
        on_line: Callable[[str], None],
        cwd: Path | None = None,
    ) -> tuple[int, resource.struct_rusage]:
        """Returns the exit code, negative for a signal, and what the command used."""
        process = subprocess.Popen(
            ["/bin/sh", "-c", _END_WITH_PARENT, "sh", *command],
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
        self._stdin_pipes.add(process.stdin)
        if self._is_stopped:
            process.stdin.close()
        with process.stdin, process.stdout:
            for line in process.stdout:
                on_line(line)
            _, wait_status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(wait_status)
        self._stdin_pipes.discard(process.stdin)
        return process.returncode, usage
