"""A Python environment of the user's, as its own interpreter describes it."""

import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.base.redact import redact
from pcdet_env.model.arch import Arch, match_arch
from pcdet_env.model.version import Version
from pcdet_env.workspace.home import SETUP

_DESCRIBE = Path(__file__).with_name("inside") / "describe.py"


@dataclass(frozen=True)
class Environment:
    python: Path
    variables: Mapping[str, str]
    version: Version
    kind: str
    """CPython, PyPy, free-threaded CPython."""
    prefix: Path
    site: Path
    """Where packages are installed."""
    path: tuple[Path, ...]
    is_externally_managed: bool

    @property
    def is_locked(self) -> bool:
        """Whether `build-all` made it."""
        return (self.prefix / SETUP).is_dir()


@dataclass(frozen=True)
class Contents:
    """What only importing can tell."""

    torch: Version
    cuda: Version | None
    torch_archs: tuple[Arch, ...]
    """An arch whose `ptx` is set stands for the PTX alone."""
    cuda_runtime_folder: Path | None
    numpy: Version | None
    working: frozenset[str]
    """The modules, of those asked about, that import."""


def _ask(python: Path, variables: Mapping[str, str], failure: str, *question: str) -> Any:
    lines: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer")
        command: list[str | Path] = [python, "-B", _DESCRIBE, answer, *question]
        exit_code, _ = Children().run(command, variables, lines.append, Path(folder))
        if answer.exists():
            return json.loads(answer.read_bytes())
    said = next((line.strip() for line in reversed(lines) if line.strip()), f"exit code {exit_code}")
    raise UserError(f"{python} {failure} ({redact(said)}). `{COMMAND} doctor --python {python}` says more.")


def open_environment(python: Path, variables: Mapping[str, str]) -> Environment:
    facts = _ask(python, variables, "does not start as Python 3", "layout")
    return Environment(
        python,
        variables,
        Version.parse(facts["version"]),
        facts["kind"],
        Path(facts["prefix"]),
        Path(facts["site"]).resolve(),
        tuple(dict.fromkeys(Path(folder).resolve() for folder in facts["path"])),
        facts["is_externally_managed"],
    )


def read_contents(environment: Environment, modules: Sequence[str]) -> Contents:
    python = environment.python
    if not any((folder / "torch").exists() for folder in environment.path):
        is_ours = environment.prefix == Path(sys.prefix)
        raise UserError(
            f"{python} has no torch{', and is the one that runs pcdet-env' if is_ours else ''}. "
            "Install torch there first, or name another environment with --python."
        )
    facts = _ask(python, environment.variables, "cannot import torch", "contents", *modules)
    if facts["is_rocm"]:
        raise UserError(f"torch {facts['torch']} is for AMD's ROCm, and spconv needs CUDA or the CPU.")
    numpy = Version.leading(facts["numpy"] or "")
    if numpy and not facts["numpy_fits"]:
        raise UserError(
            f"torch {facts['torch']} cannot use numpy {numpy}, and pcdet-env changes neither. "
            f"Run `{python} -m pip install 'numpy{'<2' if numpy.major >= 2 else '>=1.26,<2'}'` first."
        )
    runtime = facts["cuda_runtime_folder"]
    return Contents(
        Version.leading(facts["torch"]) or Version("0"),
        cuda.series if (cuda := Version.leading(facts["cuda"] or "")) else None,
        tuple(filter(None, map(match_arch, facts["arch_flags"].split()))),
        Path(runtime) if runtime else None,
        numpy,
        frozenset(facts["working"]),
    )
