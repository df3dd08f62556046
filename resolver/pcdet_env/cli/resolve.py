"""`resolve`: which environment fits a machine, and why."""

import json
import sys
from functools import partial
from typing import Annotated

import typer

from pcdet_env.base.documents import plain
from pcdet_env.choice.choose import Choice
from pcdet_env.cli import _machine_options as options
from pcdet_env.lock.search import choose_or_search
from pcdet_env.machine.report import to_report
from pcdet_env.model.arch import format_archs
from pcdet_env.model.machine import Machine


def _as_json(choice: Choice, machine: Machine) -> str:
    env = choice.env
    answer = {
        "env": env and env.name,
        **{key: env and getattr(env, key) for key in ("torch", "cuda", "gcc", "python")},
        "archs": choice.archs,
        "fallback": choice.fallback,
        "rollback": choice.rollback and choice.rollback.name,
        "reasons": choice.reasons,
        "machine": to_report(machine),
    }
    return json.dumps(plain(answer), indent=2)


def _as_text(choice: Choice, machine: Machine) -> str:
    rows = {"Machine": str(machine), "Choice": "none"}
    if env := choice.env:
        rows["Choice"] = (
            f"{env.name} (torch {env.torch}, CUDA {env.cuda}, gcc {env.gcc}, Python {env.python})"
        )
        rows["Archs"] = format_archs(choice.archs)
        rows["Rollback"] = choice.rollback.name if choice.rollback else "none"
    return "\n".join([*(f"{title + ':':10}{text}" for title, text in rows.items()), "", *choice.reasons])


def run(
    gpu: options.GpuOption = None,
    driver: options.DriverOption = None,
    glibc: options.GlibcOption = None,
    from_file: options.FromOption = None,
    arch: options.ArchOption = None,
    torch: options.TorchOption = None,
    cuda: options.CudaOption = None,
    python: options.PythonOption = None,
    newest: options.NewestOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say which environment fits this machine or another, and why the others lost.

    If none matches --torch, --cuda and --python, search conda-forge and write a new spec and lock.
    """
    constraints = options.constraints_from(arch, torch, cuda, python, newest)
    machine = options.machine_from(gpu, driver, from_file, glibc)
    choice = choose_or_search(machine, constraints, say=partial(print, file=sys.stderr))
    print(_as_json(choice, machine) if as_json else _as_text(choice, machine))
    if choice.env is None:
        raise typer.Exit(1)
