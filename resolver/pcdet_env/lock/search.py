"""The choice, widened to the whole channel when the constraints match no environment of the workspace."""

from collections.abc import Callable
from dataclasses import replace

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.choice import facts
from pcdet_env.choice.candidates import could_exist
from pcdet_env.choice.choose import Choice
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.faulty import choose_despite_faults
from pcdet_env.choice.target import target_of
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Specs


def _with_reasons(choice: Choice, *reasons: str) -> Choice:
    return replace(choice, reasons=(*choice.reasons, *reasons))


def choose_or_search(machine: Machine, constraints: Constraints, say: Callable[[str], None]) -> Choice:
    """May write a spec, its lock and its entry in pixi.toml. Uses the network only for that."""
    specs = Specs(project.envs_folder())
    choice = choose_despite_faults(machine, specs, constraints)
    if choice.env or not constraints.names_versions:
        return choice
    target = target_of(machine, constraints.archs)
    if not could_exist(target, constraints):
        limits = ", ".join(f"{what} {facts.recipes_accept(what)}" for what in ("torch", "cuda", "python"))
        return _with_reasons(choice, f"No new set could fit either. The recipes accept {limits}.")

    from pcdet_env.lock.new_set import lock_new_set  # rattler is slow to import

    try:
        root = project.root()
        say("No environment matches. Searching conda-forge...")
        spec = lock_new_set(root, specs, target, constraints)
    except UserError as error:
        return _with_reasons(choice, *str(error).splitlines())
    choice = choose_despite_faults(machine, Specs(root / "envs"), constraints)
    written = f"Wrote envs/{spec.name}.yaml, its lock and its entry in pixi.toml."
    return replace(_with_reasons(choice, written), notes=(*choice.notes, written))
