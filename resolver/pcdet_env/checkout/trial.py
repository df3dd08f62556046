"""Runs a checkout's model configs in an environment, through `pcdet_attach.trial`."""

import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

import pcdet_attach
from pcdet_attach.trial import MARK
from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND

# The environment's own pcdet_attach comes first, since that is the one that its jobs use.
_START = (
    "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv[1]]; "
    "from pcdet_attach.trial.main import main; main(*sys.argv[2:])"
)


class Setting(msgspec.Struct, frozen=True):
    """What the configs ran on."""

    libraries: dict[str, str]
    device: str
    code: str
    """A digest of the checkout's Python."""


class Outcome(msgspec.Struct, frozen=True, omit_defaults=True):
    inputs: str = ""
    """A digest of the config and of the way in which scenes are made."""
    figures: dict[str, float] = {}
    """The losses, the norm of the gradient and the best score."""
    error: str = ""
    skipped: str = ""


def find_configs(root: Path, wanted: Sequence[str]) -> list[str]:
    """Paths from tools/. `wanted` holds files, or parts of their paths; none means all."""
    tools = root / "tools"
    paths = sorted(path for path in tools.glob("cfgs/**/*.y*ml") if not path.name.startswith("."))
    known = [str(path.relative_to(tools)) for path in paths if path.parent.name != "dataset_configs"]
    if not (known or wanted):
        raise UserError(f"{tools}/cfgs holds no model config. Name the files after the checkout.")
    chosen = [] if wanted else known
    for text in wanted:
        if (path := Path(text).expanduser().resolve()).is_file():
            chosen.append(str(path.relative_to(tools) if path.is_relative_to(tools) else path))
        elif matches := [name for name in known if text.lower() in f"tools/{name}".lower()]:
            chosen += matches
        else:
            raise UserError(
                f"No config under {tools}/cfgs has {text!r} in its path. Name one, or none for all."
            )
    return list(dict.fromkeys(chosen))


def _ending(exit_code: int) -> str:
    if exit_code == -signal.SIGALRM:
        return "it did not finish in time"
    if exit_code == -signal.SIGKILL:
        return "Python was killed, most likely for lack of memory"
    return f"Python crashed ({signal.strsignal(-exit_code) if exit_code < 0 else f'exit code {exit_code}'})"


class Trial:
    """One process takes the configs in turn, to import torch only once. After a crash, another goes on."""

    def __init__(
        self,
        on_start: Callable[[Setting], None],
        on_outcome: Callable[[str, Outcome], None],
        on_output: Callable[[str], None],
    ) -> None:
        self._on_start, self._on_outcome, self._on_output = on_start, on_outcome, on_output
        self._waiting: list[str] = []
        self._last_line = ""
        self._setting: Setting | None = None
        self._has_started = False

    def _read(self, line: str) -> None:
        if not line.startswith(MARK):
            if line.strip():
                self._last_line = line.strip()
                self._on_output(line)
        elif self._has_started:
            self._on_outcome(self._waiting.pop(0), msgspec.json.decode(line[len(MARK) :], type=Outcome))
        else:
            self._has_started = True
            if not self._setting:
                self._setting = msgspec.json.decode(line[len(MARK) :], type=Setting)
                self._on_start(self._setting)

    def _failure_to_start(self, python: Path) -> UserError:
        if "No module named 'pcdet_attach.trial'" in self._last_line:
            return UserError(
                f"{python} has an older pcdet-attach. Run `{COMMAND} build-all` first, "
                f"or `{COMMAND} install` if the environment is your own."
            )
        return UserError(
            f"{python} cannot run the checkout:\n  {self._last_line}\n"
            f"--verbose shows all of the error, and `{COMMAND} doctor` checks the environment."
        )

    def run(
        self, python: Path, variables: Mapping[str, str], root: Path, configs: Sequence[str], use_amp: bool
    ) -> Setting:
        self._waiting = list(configs)
        fallback, precision = Path(pcdet_attach.__file__).parents[1], "amp" if use_amp else "float32"
        with tempfile.TemporaryDirectory(prefix="pcdet-trial-") as scratch:
            while self._waiting:
                self._has_started, self._last_line = False, ""
                arguments = (str(fallback), str(root), scratch, precision, *self._waiting)
                count = len(self._waiting)
                exit_code, _ = Children().run([python, "-B", "-c", _START, *arguments], variables, self._read)
                if not self._has_started:
                    raise self._failure_to_start(python)
                if self._waiting and (exit_code or len(self._waiting) == count):
                    self._on_outcome(self._waiting.pop(0), Outcome(error=_ending(exit_code)))
        assert self._setting
        return self._setting
