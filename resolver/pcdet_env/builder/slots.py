"""Shares MAX_JOBS among the recipes that run at once, through GNU make's jobserver protocol.

A named pipe holds one byte for each free slot. A recipe takes one in order to run at all, and its ninja
takes another for each further compiler.
"""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path

_MOST_SLOTS = 4096  # the least that a pipe holds
_SECONDS_BETWEEN_LOOKS = 0.1  # ninja gives bytes back without telling anyone


class Slots:
    def __init__(self, jobs: int, pipe: Path) -> None:
        os.mkfifo(pipe)
        self.jobs = min(jobs, _MOST_SLOTS)
        self.makeflags = f"-j --jobserver-auth=fifo:{pipe}"
        self._pipe = os.fdopen(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0)
        self._change = threading.Condition()
        self._waiting: list[int] = []
        self._holders = self._issued = 0

    def _take(self) -> bool:
        if self._pipe.closed:
            raise CancelledError
        if not self._holders:
            # No ninja runs, so this also makes up for the bytes that a killed one took with it.
            self._pipe.read(_MOST_SLOTS)
            self._issued = self._pipe.write(b"+" * self.jobs)
        return self._issued == self.jobs and bool(self._pipe.read(1))

    @contextmanager
    def held(self, rank: int) -> Iterator[int]:
        """Waits for a slot, behind every lower rank. Yields how many there are in all."""
        with self._change:
            self._waiting.append(rank)
            try:
                while rank != min(self._waiting) or not self._take():
                    self._change.wait(_SECONDS_BETWEEN_LOOKS)
            finally:
                self._waiting.remove(rank)
            self._holders += 1
            jobs = self.jobs
            self._change.notify_all()
        try:
            yield jobs
        finally:
            with self._change:
                self._holders -= 1
                if not self._pipe.closed:
                    self._pipe.write(b"+")
                self._change.notify_all()

    def reduce_to(self, jobs: int) -> None:
        """Nothing more starts until what runs under the old number has ended."""
        with self._change:
            self.jobs = min(self.jobs, jobs)

    def close(self) -> None:
        """Whoever waits for a slot is cancelled."""
        with self._change:
            self._pipe.close()
