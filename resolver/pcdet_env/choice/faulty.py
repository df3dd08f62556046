"""The choice in a folder where specs may be faulty or missing. Those never change it in silence."""

from dataclasses import replace

from pcdet_env.base.errors import UserError
from pcdet_env.choice import facts
from pcdet_env.choice.candidates import at_best
from pcdet_env.choice.choose import Choice, choose
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.ours import DEFAULT, OURS
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec, Specs
from pcdet_env.model.version import Version


def _faults(specs: Specs) -> dict[str, str]:
    faults = {name: str(fault) for name, fault in specs.faults.items()}
    for spec in (spec for spec in specs.values() if spec.cuda):
        try:
            facts.toolkit(spec.cuda)
        except UserError as fault:
            faults[spec.name] = f"{specs.folder / spec.name}.yaml: {fault}"
    return faults


def _stand_in(name: str) -> Spec:
    known = OURS[name]
    spec = at_best(name, Version(known.torch), Version(known.cuda), Version(known.python))
    newest = Arch.parse(known.newest_arch)
    return replace(spec, torch_archs=tuple(arch for arch in spec.torch_archs if arch <= newest))


def choose_despite_faults(machine: Machine, specs: Specs, constraints: Constraints) -> Choice:
    """Raises UserError if the environment to choose might be a faulty one, or is the missing default."""
    faults = _faults(specs)
    sound = {name: spec for name, spec in specs.items() if name not in faults}
    choice = choose(machine, sound, constraints)
    choice = replace(choice, reasons=(*choice.reasons, *(f"Left out: {fault}" for fault in faults.values())))

    absent = {name: _stand_in(name) for name in OURS if name not in sound}
    if not absent:
        return choice
    intact = choose(machine, sound | absent, constraints)

    def trouble(name: str) -> str:
        return faults.get(name) or f"{specs.folder / name}.yaml is missing. Restore it."

    if intact.env and (name := intact.env.name) in absent:
        if name in faults or name == DEFAULT:
            raise UserError(f"{trouble(name)} Until then, name the environment that you want.")
        note = f"{name} might have been chosen, but {trouble(name)}"
    elif intact.rollback and (name := intact.rollback.name) in faults:
        # The next in line is gigabytes that nobody asked for.
        choice = replace(choice, rollback=None)
        note = f"No rollback is built, because it might be {name}. {trouble(name)}"
    elif intact.rollback and choice.rollback and (name := intact.rollback.name) in absent:
        note = f"{name} might have been the rollback, but {trouble(name)}"
    else:
        return choice
    return replace(choice, reasons=(*choice.reasons, note), notes=(*choice.notes, note))
