"""What attaching adds to Python's start-up, and how migrate grows with its input: ratios of CPU time."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

CLONE = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CLONE / "resolver"))

from pcdet_env.checkout import attachments  # noqa: E402


def cpu_ms(*arguments: str | Path, repeats: int) -> float:
    """The least of several runs of Python."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return 1e3 * (usage.ru_utime + usage.ru_stime)

    def once() -> float:
        start = spent()
        subprocess.run([sys.executable, "-I", *arguments], check=True, capture_output=True)
        return spent() - start

    return min(once() for _ in range(repeats))


def compare(title: str, base: float, other: float) -> None:
    print(f"{title}: {other / base:.2f}x ({base:.1f} ms, then {other:.1f} ms)")


def main(folder: Path) -> None:
    start_up = ("-c", f"import site; site.addsitedir({str(folder / 'site')!r})")
    bare = cpu_ms(*start_up, repeats=40)
    attachments.attach(folder / "site", CLONE / "tests/checkout/lookalike")
    compare("start-up once a checkout is attached", bare, cpu_ms(*start_up, repeats=40))

    source, times = (CLONE / "tests/migrate/old_extension/doubler.cu").read_text(), []
    for copies in (700, 7000):
        (folder / "old.cu").write_text(source * copies)
        times.append(cpu_ms(CLONE / "resolver", "migrate", folder / "old.cu", repeats=1))
    compare("migrate on ten times the source", *times)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
