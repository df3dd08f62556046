"""Shows a build's progress: live bars on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from pcdet_env.base.progress import Advance
from pcdet_env.base.redact import redact

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 60


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


class ConsoleProgress:
    """Several threads may have a step open at once."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shows_steps, self._is_terminal = True, sys.stdout.isatty()

    def say(self, text: str) -> None:
        with self._lock:
            print(redact(text), flush=True)

    @contextmanager
    def step(self, title: str, expected_seconds: float = 0) -> Iterator[Advance]:
        start = time.monotonic()
        label = f"{title} (about {_duration(expected_seconds)})" if expected_seconds else title
        with self._bar(label) if self._is_terminal else self._lines(title, label) as advance:
            yield advance
        self._say_of_step(f"{title}: done in {_duration(time.monotonic() - start)}")

    def end_steps(self) -> None:
        with self._lock:
            self._shows_steps = False
            if self._is_terminal:
                self._bars.stop()

    def _say_of_step(self, text: str) -> None:
        if self._shows_steps:
            self.say(text)

    @cached_property
    def _bars(self) -> "rich.progress.Progress":
        from rich import progress

        text = progress.TextColumn("{task.description}", markup=False)
        columns = (text, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
        return progress.Progress(*columns, transient=True, refresh_per_second=2)

    @contextmanager
    def _bar(self, label: str) -> Iterator[Advance]:
        with self._lock:
            if self._shows_steps:
                self._bars.start()
            task = self._bars.add_task(label, total=None)
        try:
            yield lambda done, total: self._bars.update(task, completed=done, total=total)
        finally:
            with self._lock:
                self._bars.remove_task(task)
                if not self._bars.tasks:
                    self._bars.stop()

    @contextmanager
    def _lines(self, title: str, label: str) -> Iterator[Advance]:
        last_line = time.monotonic()

        def advance(done: int, total: int) -> None:
            nonlocal last_line
            if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                self._say_of_step(f"{title}: {100 * done // max(total, 1)}%")

        self._say_of_step(f"{label}...")
        yield advance
