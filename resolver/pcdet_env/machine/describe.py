"""The machine that the user means: this one, or one described by names, numbers or a file."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.documents import text_of
from pcdet_env.base.errors import UserError
from pcdet_env.machine import probe
from pcdet_env.machine.names import parse_gpus
from pcdet_env.machine.report import from_report
from pcdet_env.machine.smi import parse_output
from pcdet_env.model.machine import Gpu, Machine, is_windows_driver, parse_driver, parse_glibc

_LARGEST_FILE = 1 << 20


def _parse(data: bytes, gpus: tuple[Gpu, ...]) -> Machine:
    if len(data) > _LARGEST_FILE:
        raise UserError(f"It is larger than {_LARGEST_FILE >> 20} MB. Keep only nvidia-smi's output.")
    text = text_of(data).strip().removeprefix("```json").strip("`")
    if not text.lstrip().startswith("{"):
        return parse_output(text, gpus)
    try:
        return from_report(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise UserError(f"It is not valid JSON ({error}). Save the report again.") from None


def read_machine(path: Path, gpus: tuple[Gpu, ...] = ()) -> Machine:
    """Reads pasted nvidia-smi output or a saved report; `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.expanduser().open("rb") as file:
            return _parse(file.read(_LARGEST_FILE + 1), gpus)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def describe(
    gpus: Sequence[str] = (), driver: str | None = None, glibc: str | None = None, file: Path | None = None
) -> Machine:
    """`gpus`, `driver` and `glibc` replace what the file says or, without one, what this machine has."""
    named = tuple(gpu for text in gpus for gpu in parse_gpus(text))
    machine = read_machine(file, named) if file else Machine() if named else probe.detect()
    if named:
        machine = replace(machine, gpus=named, fault=None, driver_sees_gpus=False)
    if driver is not None:
        version = parse_driver(driver)
        wsl = machine.wsl or is_windows_driver(version)
        machine = replace(machine, driver=version, wsl=wsl, driver_sees_gpus=False)
    if glibc is not None:
        return replace(machine, glibc=parse_glibc(glibc))
    # The environment is built here, and a cluster's nodes share one system.
    return replace(machine, glibc=machine.glibc or probe.host().glibc)
