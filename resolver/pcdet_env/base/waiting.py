"""Takes a file lock, and says so only if that means waiting."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pcdet_env.base.progress import Progress


@contextmanager
def holding(lock: FileLock, progress: Progress, while_waiting: str) -> Iterator[None]:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        with progress.step(while_waiting):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
