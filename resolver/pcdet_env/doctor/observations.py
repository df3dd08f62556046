"""Gathers everything that the checks judge."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_attach import checkouts_around, stock
from pcdet_env.base.errors import UserError
from pcdet_env.check.cards import Card, CardRun, cards_in, run_on_free_cards
from pcdet_env.check.probing import NOT_REACHED, Outcome, Prober
from pcdet_env.check.training import TORCH_STEPS, torch_cuda_of
from pcdet_env.doctor.extensions import Extension, read_extensions
from pcdet_env.doctor.installation import KEY_PACKAGES, Installation
from pcdet_env.doctor.interpreter import Interpreter
from pcdet_env.failures.explain import explain_text
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.version import Version
from pcdet_env.workspace.home import SETUP


@dataclass(frozen=True)
class Observations:
    interpreter: Interpreter
    machine: Machine
    installation: Installation
    extensions: tuple[Extension, ...]
    outcomes: Mapping[str, Outcome]
    """For a step that also ran on cards, the first failure there, or else the success there."""
    cards: tuple[Card, ...]
    card_runs: tuple[CardRun, ...]

    def step(self, name: str) -> Outcome:
        return self.outcomes.get(name, NOT_REACHED)

    @property
    def torch(self) -> Mapping[str, Any]:
        """Empty if torch does not import."""
        return self.step("torch").facts

    @property
    def torch_cuda(self) -> Version | None:
        return torch_cuda_of(self.outcomes)

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The cards that code must run on: those that this job sees, or else all that the machine has."""
        return tuple(dict.fromkeys([card.gpu for card in self.cards] or self.machine.gpus))


def _checkout_around(interpreter: Interpreter) -> str | None:
    return next(iter(checkouts_around(str(interpreter.folder))), None)


def _prober(interpreter: Interpreter, seconds: float) -> Prober:
    return Prober([interpreter.python], interpreter.variables, interpreter.folder, seconds)


def survey(interpreter: Interpreter, seconds: float) -> tuple[Installation, dict[str, Outcome]]:
    """The quick first look, which imports nothing."""
    outcomes = _prober(interpreter, seconds).run(
        ["interpreter", "checkout"], packages=KEY_PACKAGES, checkout=_checkout_around(interpreter)
    )
    if not (first := outcomes.get("interpreter", Outcome(error="it gave no answer"))).passed:
        said = error.evidence if (error := explain_text(first.output).first_error) else first.error
        raise UserError(
            f"{interpreter.python} does not start as Python 3.6 or later ({said}). "
            "Check the path, and PYTHONHOME and LD_LIBRARY_PATH."
        )
    return Installation.from_facts(first.facts), outcomes


def _holds(checkout: Mapping[str, Any], *folders: str) -> bool:
    return bool(checkout.get("folder")) and Path(checkout["folder"], *folders).is_dir()


def _op_modules(checkout: Mapping[str, Any]) -> list[str]:
    """Older checkouts have fewer of them."""
    is_stand_in = not checkout.get("folder")
    return [name for name in stock.MODULES if is_stand_in or _holds(checkout, *name.split(".")[1:-1])]


def _steps_with_pcdet(installation: Installation, checkout: Mapping[str, Any], on_a_card: bool) -> list[str]:
    has_kitti = _holds(checkout, "datasets/kitti/kitti_object_eval_python")
    can_run_kitti = has_kitti and (checkout["attached"] or on_a_card)
    wanted = {
        "checkout": True,
        "ops": checkout.get("found"),
        "models": _holds(checkout, "models"),
        "kitti_overlap": can_run_kitti,
        "numba_kernel": not can_run_kitti and not installation.is_ours,
    }
    return [step for step, is_wanted in wanted.items() if is_wanted]


def _extensions(
    interpreter: Interpreter, installation: Installation, checkout: Mapping[str, Any]
) -> list[Extension]:
    pcdet = [Path(checkout["folder"])] if checkout.get("folder") else []
    libraries = installation.libraries(interpreter.folder, *(folder.parent for folder in pcdet))
    if checkout.get("attached"):  # attach bypasses stale builds of the ops, and itself tries those of a fork
        libraries = [path for path in libraries if not path.is_relative_to(pcdet[0] / "ops")]
    return read_extensions(installation, libraries)


def _with_cards(on_cpu: Mapping[str, Outcome], runs: Sequence[CardRun]) -> dict[str, Outcome]:
    on_cards = [item for run in runs for item in run.outcomes.items()]
    failures = [(step, outcome) for step, outcome in on_cards if not outcome.passed]
    return {**on_cpu, **dict(on_cards), **dict(reversed(failures))}


def gather(interpreter: Interpreter, machine: Machine, seconds: float) -> Observations:
    installation, outcomes = survey(interpreter, seconds)
    checkout = outcomes.get("checkout", NOT_REACHED).facts
    prober = _prober(interpreter, seconds)
    without_cards = prober.seeing("")
    arguments: dict[str, Any] = {
        "checkout": _checkout_around(interpreter),
        "ops": _op_modules(checkout),
        "may_be_upstream": not (installation.prefixes[0] / SETUP).is_dir(),
    }
    children, extensions = [], []

    # Steps share a child, since each import of torch takes seconds. The likeliest to crash come last.
    with ThreadPoolExecutor() as pool:
        if "spconv" in installation.folders:
            children.append(pool.submit(without_cards.run, ["spconv", "sparse_convolution"], **arguments))
        if "torch" in installation.folders:
            tools = ["build_tools", "nvcc", "arch_flags", "compile_kernel"]
            children.append(pool.submit(prober.run, ["torch", "numpy", *tools, "gpu", "cards", "libraries"]))
            steps = [*TORCH_STEPS, *_steps_with_pcdet(installation, checkout, on_a_card=False)]
            children.append(pool.submit(without_cards.run, steps, **arguments))
            extensions = _extensions(interpreter, installation, checkout)
            if to_load := [str(found.path) for found in extensions if found.is_module or found.missing]:
                children.append(pool.submit(without_cards.run, ["extensions"], extensions=to_load))
    for child in children:
        outcomes |= child.result()

    can_use_cards = machine.is_local and outcomes.get("gpu", NOT_REACHED).passed
    cards = cards_in(outcomes.get("cards", NOT_REACHED), interpreter.variables) if can_use_cards else []
    steps = [*TORCH_STEPS, "libraries"]
    if outcomes.get("spconv", NOT_REACHED).facts.get("cpu_only") is False:
        steps.append("sparse_convolution")
    steps += _steps_with_pcdet(installation, checkout, on_a_card=True)
    runs = tuple(run_on_free_cards(prober, cards, steps, **arguments))
    outcomes = _with_cards(outcomes, runs)
    return Observations(interpreter, machine, installation, tuple(extensions), outcomes, tuple(cards), runs)
