"""The machine that the user means: this one, or one described by names, numbers or a file."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.documents import text_of
from pcdet_env.base.errors import UserError
from pcdet_env.machine import probe
from pcdet_env.machine.names import parse_gpus
from pcdet_env.machine.report import from_report
from pcdet_env.machine.smi import find_machine, parse_output
from pcdet_env.model.machine import Gpu, Machine, is_windows_driver, parse_driver, parse_glibc

_LARGEST_FILE = 1 << 20
_REPORT_START = re.compile(r'\A\s*(?=\{)|^[ \t]*(?=\{\s*")', re.MULTILINE)


def _split_reports(text: str) -> tuple[list[Machine], str]:
    """The JSON reports in a text, and the rest of it, with every line at its old number."""
    reports, rest, done = [], [], 0
    while start := _REPORT_START.search(text, done):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError) as error:
            raise UserError(f"It is not valid JSON ({error}). Save the report again.") from None
        reports.append(from_report(document))
        rest += [text[done : start.end()], "\n" * text.count("\n", start.end(), end)]
        done = end
    return reports, "".join([*rest, text[done:]])


def _together(nodes: list[Machine]) -> Machine:
    """One environment must run on all of them, so the oldest driver and glibc count."""
    if len({node.platform for node in nodes}) > 1:
        raise UserError("Its machines have different processors. Describe one kind at a time.")
    oldest = min(
        (node for node in nodes if node.driver), key=lambda node: node.driver or (), default=nodes[0]
    )
    return replace(
        oldest,
        gpus=tuple(gpu for node in nodes for gpu in node.gpus),
        glibc=min((node.glibc for node in nodes if node.glibc), default=None),
        driver_sees_gpus=all(node.driver_sees_gpus for node in nodes),
        fault=next((node.fault for node in nodes if node.fault), None),
    )


def _parse(data: bytes, gpus: tuple[Gpu, ...]) -> Machine:
    if len(data) > _LARGEST_FILE:
        raise UserError(f"It is larger than {_LARGEST_FILE >> 20} MB. Keep only nvidia-smi's output.")
    reports, rest = _split_reports(text_of(data))
    pasted = find_machine(rest, gpus) if reports else parse_output(rest, gpus)
    return _together([*reports, pasted] if pasted else reports)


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
