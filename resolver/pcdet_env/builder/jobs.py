"""How many compilers can run at once. Activation runs this file alone: keep to the standard library."""

import os
from collections.abc import Iterator
from pathlib import Path

BYTES_PER_JOB = 2_500_000_000  # no compiler of ours needs more


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _number(path: Path) -> int | None:
    """None where there is no limit, which cgroups spell `max` or `-1`."""
    first = (_words(path) or [""])[0]
    return int(first) if first.isdigit() else None


def _named_number(path: Path, name: str) -> int:
    words = _words(path)
    return int(words[words.index(name) + 1]) if name in words else 0


def _cgroups(system: Path) -> Iterator[Path]:
    """This process's groups and their parents, since a limit on any of them binds."""
    for line in _words(system / "proc/self/cgroup"):
        if line.count(":") >= 2:
            _, controllers, group = line.split(":", 2)
            relative = Path(group.lstrip("/"))
            yield from (
                system / "sys/fs/cgroup" / controllers / folder for folder in (relative, *relative.parents)
            )


def _core_limits(group: Path) -> Iterator[float]:
    if quota := _number(group / "cpu.max"):
        yield quota / int(_words(group / "cpu.max")[1])
    if quota := _number(group / "cpu.cfs_quota_us"):
        yield quota / (_number(group / "cpu.cfs_period_us") or 100_000)


def _memory_limits(group: Path) -> Iterator[int]:
    # Only anonymous memory counts as used: the kernel gives up file cache before it kills.
    for limit_file, used in (
        ("memory.max", "anon"),
        ("memory.high", "anon"),
        ("memory.limit_in_bytes", "total_rss"),
    ):
        if limit := _number(group / limit_file):
            yield limit - _named_number(group / "memory.stat", used)


def affordable_jobs(cores: int, system: Path = Path("/")) -> int:
    groups = list(_cgroups(system))
    available = _named_number(system / "proc/meminfo", "MemAvailable:") * 1024
    memory = min([available, *(limit for group in groups for limit in _memory_limits(group))])
    usable_cores = min([cores, *(limit for group in groups for limit in _core_limits(group))])
    return max(1, min(round(usable_cores), memory // BYTES_PER_JOB))


def job_count() -> int:
    wanted = os.environ.get("MAX_JOBS", "").strip()
    if not wanted:
        return affordable_jobs(len(os.sched_getaffinity(0)))
    if not wanted.isdecimal() or int(wanted) < 1:
        raise ValueError(f"MAX_JOBS is {wanted!r}. Set it to a number from 1 up, or unset it.")
    return int(wanted)


if __name__ == "__main__":
    print(job_count())
