"""Why an environment cannot serve a target. Each rule says what was found and what is needed."""

from collections.abc import Iterator

from pcdet_env.choice import facts
from pcdet_env.choice.target import Target
from pcdet_env.model.arch import Arch, covers
from pcdet_env.model.machine import PLATFORM
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version


def machine_obstacles(target: Target) -> Iterator[str]:
    """What rules out every CUDA environment."""
    machine = target.machine
    if machine.fault:
        yield f"{machine.fault} To go on without the driver, name the card with --gpu."
    if machine.platform != PLATFORM:
        yield f"The environments are for {PLATFORM}, not {machine.platform}. For another machine give --gpu."
    if machine.gpus and not machine.driver_sees_gpus:
        old, new = (pick(machine.gpus, key=lambda gpu: gpu.arch) for pick in (min, max))
        ends, begins = facts.generation(old.arch).last_driver, facts.generation(new.arch).first_driver
        if ends and begins and ends < begins:
            yield f"No driver runs both {old}, which ends with {ends}, and {new}, which needs {begins}."
    for gpu in dict.fromkeys(machine.gpus):
        generation = facts.generation(gpu.arch)
        first, last = generation.first_driver, generation.last_driver
        if gpu.arm_only or gpu.arch.is_tegra:
            yield f"{gpu} comes with an Arm processor, and the environments are for {PLATFORM}."
        elif gpu.arch < facts.oldest_arch():
            yield f"{gpu} is too old: the oldest supported arch is {facts.oldest_arch().sm}."
        elif not machine.driver or machine.driver_sees_gpus:
            continue
        elif first and not machine.driver.reaches(first):
            yield f"Driver {machine.driver} predates {gpu}: {generation.name} needs driver {first} or newer."
        elif last and machine.driver.major >= last.major + 5:  # Windows numbers run on within a branch
            yield f"Driver {machine.driver} has dropped {gpu}: {generation.name} ends with branch {last}."


def runs_from_ptx(spec: Spec, target: Target) -> bool:
    """Whether the driver has to compile torch's kernels for some GPU."""
    return any(arch.cubin in facts.ptx_allowed(spec) for arch in target.archs)


def _toolkit_floor(spec: Spec, target: Target) -> Version:
    toolkit = facts.toolkit(spec.cuda)
    return toolkit.ptx_driver if runs_from_ptx(spec, target) else toolkit.driver_floor(target.machine.wsl)


def _cards(target: Target) -> list[Arch]:
    return [gpu.arch for gpu in target.machine.gpus] or list(target.archs)


def driver_needed(spec: Spec, target: Target) -> Version:
    """The oldest driver that runs this environment on all the target's GPUs."""
    firsts = [facts.generation(arch).first_driver for arch in _cards(target)]
    return max([_toolkit_floor(spec, target), *filter(None, firsts)])


def libraries_without(spec: Spec, arch: Arch) -> list[str]:
    """Those of the CUDA libraries that torch loads which cannot run on that arch."""
    lacking = [library for library, archs in spec.library_archs.items() if not covers(archs, arch)]
    if "cudnn" not in spec.library_archs and arch < facts.oldest_in_cudnn():
        lacking.append("cudnn")
    return [f"lib{library}" for library in lacking]


def obstacles(spec: Spec, target: Target) -> Iterator[str]:
    """What rules out this environment."""
    machine = target.machine
    if spec.cuda:
        toolkit = facts.toolkit(spec.cuda)
        gpus = [gpu.arch for gpu in machine.gpus]
        in_torch = spec.torch_archs
        for arch in sorted({arch.cubin for arch in (*target.archs, *gpus)}):
            if arch < facts.oldest_arch():
                yield f"{arch.sm} is older than {facts.oldest_arch().sm}, the oldest supported arch"
            elif not covers((*in_torch, *facts.ptx_allowed(spec)), arch):
                yield f"torch {spec.torch} has no cubin for {arch.sm}"
            elif lacking := libraries_without(spec, arch):
                yield f"there is no cubin for {arch.sm} in its {' and '.join(lacking)}"
            elif arch not in toolkit.targets and any(arch == each.cubin for each in target.archs):
                yield f"nvcc {spec.cuda} cannot compile for {arch.sm}"
        floor = _toolkit_floor(spec, target)
        if machine.driver and not machine.driver.reaches(floor):
            yield f"CUDA {spec.cuda} needs driver {floor} or newer, not {machine.driver}"
        if spec.gcc.major > toolkit.max_gcc:
            yield f"nvcc {spec.cuda} needs gcc {toolkit.max_gcc} or older, not {spec.gcc}"
    if machine.glibc and not machine.glibc.reaches(spec.glibc):
        yield f"it needs glibc {spec.glibc} or newer, not {machine.glibc}"


def fits(spec: Spec, target: Target) -> bool:
    return spec.cuda is not None and not any(machine_obstacles(target)) and not any(obstacles(spec, target))
