"""Gathers everything that the checks judge."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcdet_attach import checkouts_around, stock
from pcdet_env.base.errors import UserError
from pcdet_env.doctor.extensions import Extension, read_extensions
from pcdet_env.doctor.installation import KEY_PACKAGES, Installation
from pcdet_env.doctor.interpreter import Interpreter
from pcdet_env.doctor.probing import NOT_REACHED, Outcome, probe
from pcdet_env.failures.explain import explain_text
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.version import Version


@dataclass(frozen=True)
class Observations:
    interpreter: Interpreter
    machine: Machine
    installation: Installation
    extensions: tuple[Extension, ...]
    outcomes: Mapping[str, Outcome]

    def step(self, name: str) -> Outcome:
        return self.outcomes.get(name, NOT_REACHED)

    @property
    def torch(self) -> Mapping[str, Any]:
        """Empty if torch does not import."""
        return self.step("torch").facts

    @property
    def torch_cuda(self) -> Version | None:
        return Version.leading(self.torch.get("cuda") or "")

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        """The cards that code must run on: those that this job sees, or else all that the machine has."""
        cards = self.step("gpu").facts.get("cards", ()) if self.machine.is_local else ()
        seen = tuple(Gpu(name, Arch(major, minor)) for name, major, minor in cards)
        return tuple(dict.fromkeys(seen or self.machine.gpus))


def _checkout_around(interpreter: Interpreter) -> str | None:
    return next(iter(checkouts_around(str(interpreter.folder))), None)


def survey(interpreter: Interpreter, seconds: float) -> tuple[Installation, dict[str, Outcome]]:
    """The quick first look, which imports nothing."""
    steps = ["interpreter", "checkout"]
    outcomes = probe(
        interpreter, steps, seconds, packages=KEY_PACKAGES, checkout=_checkout_around(interpreter)
    )
    if not (first := outcomes["interpreter"]).passed:
        said = error.evidence if (error := explain_text(first.output).first_error) else first.error
        raise UserError(
            f"{interpreter.python} does not start as Python 3.6 or later ({said}). "
            "Check the path, and PYTHONHOME and LD_LIBRARY_PATH."
        )
    return Installation.from_facts(first.facts), outcomes


def _steps_with_pcdet(installation: Installation, checkout: Mapping[str, Any], machine: Machine) -> list[str]:
    def holds(folder: str) -> bool:
        return bool(checkout.get("folder")) and Path(checkout["folder"], folder).is_dir()

    has_kitti = holds("datasets/kitti/kitti_object_eval_python")
    can_run_kitti = has_kitti and (checkout["attached"] or (machine.is_local and machine.gpus))
    wanted = {
        "ops": checkout.get("found"),
        "models": holds("models"),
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


def gather(interpreter: Interpreter, machine: Machine, seconds: float) -> Observations:
    installation, outcomes = survey(interpreter, seconds)
    checkout = outcomes.get("checkout", NOT_REACHED).facts
    children: list[Future[dict[str, Outcome]]] = []
    extensions: list[Extension] = []

    def start(*steps: str, **arguments: object) -> None:
        arguments |= {"checkout": _checkout_around(interpreter), "ops": stock.MODULES}
        children.append(pool.submit(probe, interpreter, steps, seconds, **arguments))

    # Steps share a child, since each import of torch takes seconds. The likeliest to crash come last.
    with ThreadPoolExecutor() as pool:
        if "spconv" in installation.folders:
            start("spconv", "sparse_convolution")
        if "torch" in installation.folders:
            tools = ("build_tools", "nvcc", "arch_flags", "compile_kernel")
            start("torch", "numpy", *tools, "gpu", "compute", "libraries")
            if steps := _steps_with_pcdet(installation, checkout, machine):
                start(*steps)
            extensions = _extensions(interpreter, installation, checkout)
            if to_load := [str(found.path) for found in extensions if found.is_module or found.missing]:
                start("extensions", extensions=to_load)
    for child in children:
        outcomes |= child.result()
    return Observations(interpreter, machine, installation, tuple(extensions), outcomes)
