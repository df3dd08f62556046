"""Times explain on large logs of several shapes, against a loop that only lower-cases each line.

python benchmarks/explain_speed.py [MEGABYTES]
"""

import base64
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "resolver"))

from pcdet_env.failures.explain import explain_file

CAUSE = "\na.cpp:1:10: fatal error: THC/THC.h: No such file or directory\n"
SHAPES: dict[str, Callable[[int], str]] = {
    "compiler commands": lambda n: (
        f"#9 {n / 7:.2f} [{n}/99999] nvcc -I/env/torch/include/THC -c src/kernel_{n}.cu -std=c++17\n"
        f"#9 {n / 7:.2f} src/kernel_{n}.cu({n % 300}): \x1b[35mwarning\x1b[0m: \u2018i\u2019 is unused\n"
    ),
    "progress bars": lambda n: f"train: {n % 100}%|█████   | {n}/9999 [3.1it/s, loss={n / 977:.3f}]\r",
    "harmless errors": lambda n: (
        f"[rank{n % 8}]: image.py:13: UserWarning: Failed to load image Python extension: "
        "libcudart.so.11.0: cannot open shared object file\n"
    ),
    "one random line": lambda n: base64.b64encode(random.Random(n).randbytes(300)).decode(),
}


def lower_each_line(path: Path) -> None:
    with path.open(encoding="utf-8") as log:
        while line := log.readline(1 << 16):
            line.lower()


def main(megabytes: int = 200) -> None:
    for name, line in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            path, piece = Path(folder, "log"), "".join(map(line, range(10_000))).encode()
            with path.open("wb") as log:
                while log.tell() < megabytes * 10**6:
                    log.write(piece)
                log.write(CAUSE.encode())
            start = time.process_time()
            lower_each_line(path)
            baseline = time.process_time() - start
            causes = explain_file(path).causes
            seconds = time.process_time() - start - baseline
        assert [cause.id for cause in causes] == ["thc-removed"]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{name:18} {seconds:5.1f} CPU s, {seconds / baseline:4.1f} x the loop, peak so far {peak:.0f} MB"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
