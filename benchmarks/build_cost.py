"""Build cumm and spconv with the recipes' steps and the stock way, from cold, and compare their cost.

`pixi run bench-build` runs this inside a built GPU environment, which supplies the toolchain.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
RECIPES = HERE.parent / "recipes"
PACKAGES = ("cumm", "spconv")

Job = tuple[list[str], Path, dict[str, str]]
"""A command, its folder and its variables."""


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int
    """Of the largest single process."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.cpu_seconds + other.cpu_seconds,
            self.wall_seconds + other.wall_seconds,
            max(self.peak_bytes, other.peak_bytes),
        )

    def __str__(self) -> str:
        return f"{self.cpu_seconds:6.0f} CPU s {self.wall_seconds:6.0f} s {self.peak_bytes / 1e9:5.2f} GB"


def measure(job: Job, log: Path) -> Cost:
    command, folder, variables = job
    started = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"The build failed. `pixi run explain {shlex.quote(str(log))}` finds the cause.")
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss * 1024)


def our_job(package: str, side: Path, options: argparse.Namespace) -> Job:
    folder = side / package
    folder.mkdir()
    shutil.copy(getattr(options, package), folder)
    steps = yaml.safe_load((RECIPES / package / "recipe.yaml").read_bytes())["build"]["script"]["content"]
    script = "\n".join(step for step in steps if step != "install_wheel")
    variables = {
        "BUILD_PREFIX": sys.prefix,
        "CCACHE_DIR": str(side / "ccache"),
        "CPU_COUNT": os.environ["MAX_JOBS"],
        "PREFIX": sys.prefix,
        "PYTHON": sys.executable,
        "PYTHONPATH": str(side / "cumm/tree"),
        "RECIPE_DIR": str(RECIPES / package),
        "TARGET_ARCHS": options.arch,
        "TARGET_CUDA": options.cuda,
    }
    return ["bash", "-ec", script], folder, variables


def stock_job(package: str, side: Path, options: argparse.Namespace) -> Job:
    site = side / "site"
    with zipfile.ZipFile(getattr(options, package)) as wheel:
        wheel.extractall(site, [name for name in wheel.namelist() if ".so" not in Path(name).suffixes])
    # ccimport gives ninja no job count.
    ninja = side / "ninja"
    ninja.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.prefix)}/bin/ninja -j "$MAX_JOBS" "$@"\n')
    ninja.chmod(0o755)
    variables = {
        "BOOST_ROOT": f"{sys.prefix}/include",
        "CUMM_CUDA_ARCH_LIST": options.arch,
        "CUMM_CUDA_VERSION": options.cuda,
        "CUMM_DISABLE_JIT": "1",
        "NVCC_PREPEND_FLAGS": f"-ccbin {os.environ['CXX']}",
        "PATH": f"{side}:{os.environ['PATH']}",
        "PYTHONPATH": str(site),
        "SPCONV_DISABLE_JIT": "1",
    }
    return [sys.executable, str(HERE / "build_cost_stock.py"), package], side, variables


def build(
    name: str, job: Callable[[str, Path, argparse.Namespace], Job], options: argparse.Namespace
) -> Cost:
    side = options.folder / name
    side.mkdir()
    total = Cost(0, 0, 0)
    for package in PACKAGES:
        cost = measure(job(package, side, options), side / f"{package}.log")
        print(f"{name:5} {package:6} {cost}", flush=True)
        total += cost
    print(f"{name:5} {'both':6} {total}", flush=True)
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for package in PACKAGES:
        parser.add_argument(package, type=Path, help="its wheel")
    parser.add_argument("folder", type=Path, help="an empty folder to build in")
    parser.add_argument("--cuda", required=True)
    parser.add_argument("--arch", required=True)
    parser.add_argument("--ours-only", action="store_true")
    options = parser.parse_args()

    print(f"Building for {options.arch} with {os.environ['MAX_JOBS']} jobs in {options.folder}", flush=True)
    ours = build("ours", our_job, options)
    if not options.ours_only:
        stock = build("stock", stock_job, options)
        print(f"CPU time, stock over ours: {stock.cpu_seconds / ours.cpu_seconds:.1f}")


if __name__ == "__main__":
    main()
