"""What an environment has to run on, once `--arch` and the lack of a GPU are taken into account."""

from dataclasses import dataclass, replace

from pcdet_env.base.errors import UserError
from pcdet_env.choice.facts import toolkit
from pcdet_env.model.arch import Arch, covers, format_archs, parse_archs
from pcdet_env.model.machine import Machine
from pcdet_env.model.spec import Spec

DEFAULT_ARCHS = parse_archs("7.5;8.0+PTX")


@dataclass(frozen=True)
class Target:
    machine: Machine
    """Holds only the GPUs that the environment is for."""
    archs: tuple[Arch, ...]
    is_guess: bool = False
    notes: tuple[str, ...] = ()

    def archs_in(self, spec: Spec) -> tuple[Arch, ...]:
        if spec.cuda is None:
            return ()
        driver = self.machine.driver
        if self.is_guess and driver and not driver.reaches(toolkit(spec.cuda).ptx_driver):
            return tuple(arch.cubin for arch in self.archs)
        return self.archs


def target_of(machine: Machine, archs: tuple[Arch, ...] = ()) -> Target:
    if archs:
        return _with_archs(machine, archs)
    if machine.gpus or machine.fault:
        return Target(machine, tuple(sorted({gpu.arch for gpu in machine.gpus})))
    note = (
        f"No GPU was found, so the archs are {format_archs(DEFAULT_ARCHS)} (Turing to Ada). "
        "For other cards give --gpu, --from or --arch."
    )
    return Target(machine, DEFAULT_ARCHS, is_guess=True, notes=(*machine.notes, note))


def _with_archs(machine: Machine, archs: tuple[Arch, ...]) -> Target:
    kept = tuple(gpu for gpu in machine.gpus if covers(archs, gpu.arch))
    notes = [machine.fault] if machine.fault else []
    if left_out := [gpu for gpu in dict.fromkeys(machine.gpus) if not covers(archs, gpu.arch)]:
        gap = f"--arch {format_archs(archs)} gives no cubin for {', '.join(map(str, left_out))}"
        if not machine.is_local:
            raise UserError(f"{gap}. Add --arch {left_out[0].arch}, or leave --arch out.")
        notes.append(f"{gap}: the environment will not run on that card of this machine.")
    # Archs for none of this machine's cards are for another machine, whose driver is unknown.
    driver = None if left_out and not kept and machine.driver_sees_gpus else machine.driver
    return Target(replace(machine, gpus=kept, driver=driver, fault=None), archs, notes=tuple(notes))
