"""`test-checkout`: one line for each model config of a checkout."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.checkout import attachments, reference, trial


def _libraries(setting: trial.Setting) -> str:
    return ", ".join(f"{name} {version}" for name, version in setting.libraries.items())


class _Table:
    def __init__(self, configs: list[str], expected: reference.Reference | None, amp: bool) -> None:
        self.width, self.expected, self.amp = max(map(len, configs)), expected, amp
        self.outcomes: dict[str, trial.Outcome] = {}
        self.counts: Counter[str] = Counter()

    def start(self, setting: trial.Setting) -> None:
        if self.amp and setting.device == "CPU":
            raise UserError("--amp needs a GPU, and this would run on the CPU. Leave it out.")
        self.setting = setting
        print(f"Running on the {setting.device}, with {_libraries(setting)}.")
        if self.expected:
            print(f"The reference was computed with {_libraries(self.expected.setting)}.")
            if setting.code != self.expected.setting.code:
                print("This checkout's code is not the reference's, so a loss that differs may be meant to.")
        print(flush=True)

    def _verdict(self, outcome: trial.Outcome) -> tuple[str, str]:
        if outcome.error or outcome.skipped:
            return "FAILED" if outcome.error else "skipped", outcome.error or outcome.skipped
        loss = f"loss {outcome.figures['loss']:.6g}"
        worst = self.expected and reference.largest_difference(self.expected, self.setting, outcome)
        if not worst:
            return "ok", f"{loss}, with no reference"
        if not worst.is_too_large:
            return "ok", f"{loss}, within {max(worst.size, 1e-5):.3%} of the reference"
        is_same_code = self.expected and self.setting.code == self.expected.setting.code
        return (
            "WRONG" if is_same_code else "differs",
            f"{worst.figure} is {worst.found:.6g}, not {worst.expected:.6g}",
        )

    def add(self, config: str, outcome: trial.Outcome) -> None:
        verdict, detail = self._verdict(outcome)
        self.outcomes[config] = outcome
        self.counts[verdict] += 1
        print(f"{verdict:7}  {config:{self.width}}  {detail}", flush=True)


def run(
    path: Annotated[Path, Argument(help="The checkout. It need not be attached.")],
    configs: Annotated[
        list[str] | None,
        Argument(metavar="[CONFIG]...", help="Files, or parts of their paths. Default: all."),
    ] = None,
    python: Annotated[
        Path | None, Option(metavar="PATH", help="Another Python, or an environment's folder, to run in.")
    ] = None,
    amp: Annotated[bool, Option("--amp", help="Train as --use_amp does. Nothing is compared.")] = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Record the losses, for --compare.")] = None,
    compare: Annotated[
        Path | None, Option(metavar="FILE", help="Compare with this, and not with OpenPCDet's own losses.")
    ] = None,
    verbose: Annotated[
        bool, Option("--verbose", "-v", help="Show the models' output and tracebacks.")
    ] = False,
) -> None:
    """Run inference and a training step with each model config on made-up scenes, and check the losses."""
    from pcdet_env.doctor.examine import choose_interpreter

    root = attachments.find_checkout(path)
    chosen = trial.find_configs(root, configs or ())
    if amp and (save or compare):
        raise UserError("Losses under --amp are too rough to compare. Leave out --save and --compare.")
    save = save and save.expanduser()
    if save and (save.is_dir() or not os.access(save.parent, os.W_OK)):
        raise UserError(f"Cannot save to {save}. Name a file in a folder that you may write to.")
    table = _Table(chosen, None if amp else reference.read((compare or reference.STOCK).expanduser()), amp)
    interpreter, _ = choose_interpreter(python, project.find_root(), os.environ, 180)
    print(f"Testing {root} in {interpreter.python.parents[1]}.", flush=True)
    runner = trial.Trial(
        table.start, table.add, lambda line: print(line, end="", file=sys.stderr) if verbose else None
    )
    setting = runner.run(interpreter.python, interpreter.variables, root, chosen, amp)
    if save:
        reference.save(save, setting, table.outcomes)
    print("\n" + ", ".join(f"{count} {verdict.lower()}" for verdict, count in table.counts.items()) + ".")
    if table.counts["FAILED"] and not verbose:
        print("For a traceback, run this again with that config and --verbose.")
    raise Exit(1 if table.counts["FAILED"] or table.counts["WRONG"] else 0)
