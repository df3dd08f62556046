"""What a build tells whoever is watching it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

Advance = Callable[[int, int], None]
"""Takes how many units of a step are done, and how many there are."""


class Progress(Protocol):
    def say(self, text: str) -> None: ...

    def step(self, title: str, expected_seconds: float = 0) -> AbstractContextManager[Advance]: ...

    def end_steps(self) -> None:
        """Shows no more of any step: after a failure, other threads are still in theirs."""
