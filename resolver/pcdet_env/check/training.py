"""What training needs, and the verdict on a Python that is to hold our packages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pcdet_env.base.log import Log, StepFailed
from pcdet_env.base.redact import redact
from pcdet_env.check.cards import CardRun, cards_in, run_on_free_cards
from pcdet_env.check.probing import Outcome, Prober
from pcdet_env.choice import facts
from pcdet_env.model.arch import Arch, covers
from pcdet_env.model.machine import Machine
from pcdet_env.model.version import Version

SECONDS = 1800
"""A generous limit for each child: a driver that has to compile torch's PTX takes many minutes."""
OPENPCDET_IMPORTS = (
    *("SharedArray", "cv2", "easydict", "numba", "PIL", "pyquaternion", "scipy", "skimage", "tensorboardX"),
    *("tqdm", "yaml", "torchvision", "cumm.tensorview", "spconv.pytorch", "pcdet_ops"),
)
TORCH_STEPS = ("matrix_product", "dense_convolution", "fourier_transform")
_STEPS = (*TORCH_STEPS, "sparse_convolution", "ops")


@dataclass(frozen=True)
class Passed:
    on_cpu: Mapping[str, Outcome]
    summary: str
    """Such as `checked on the CPU and NVIDIA A100 (sm_80)`."""


def torch_cuda_of(outcomes: Mapping[str, Outcome]) -> Version | None:
    return Version.leading(outcomes.get("torch", Outcome()).facts.get("cuda") or "")


def is_known_fft_fault(step: str, arch: Arch, torch_cuda: Version | None) -> bool:
    """OpenPCDet's models use no FFT, so that alone must not cost a user an environment."""
    return step == "fourier_transform" and facts.fft_fails(torch_cuda, arch)


def _require(outcomes: Mapping[str, Outcome], place: str, name: str, log: Log) -> None:
    what = f"The check of {name}"
    for step, outcome in outcomes.items():
        log.write(f"{step} on {place}: {'passed' if outcome.passed else 'failed'}", what)
        if not outcome.passed:
            output = redact(outcome.output).rstrip("\n")
            # Blank lines stand for the rest of the log, so that a line has the same number in both.
            lines_before = log.write(output) - len(output.split("\n"))
            raise StepFailed(f"{what} failed on {place}.", "\n" * lines_before + output)


def _runs_on_cards(prober: Prober, machine: Machine, archs: Sequence[Arch], log: Log) -> Iterator[CardRun]:
    wanted = {gpu.arch: gpu for gpu in machine.gpus if machine.is_local and covers(archs, gpu.arch)}
    if not wanted or not (listing := prober.run(["cards"], "cuda").get("cards")):
        return
    if not listing.unavailable:
        _require({"cards": listing}, "the driver", prober.name, log)
    cards = [card for card in cards_in(listing, prober.variables) if card.gpu.arch in wanted]
    yield from run_on_free_cards(prober, cards, _STEPS)
    for arch in sorted(wanted.keys() - {card.gpu.arch for card in cards}):
        yield CardRun(wanted[arch], unavailable=listing.unavailable or "CUDA_VISIBLE_DEVICES hides it")


def check_python(
    prober: Prober,
    machine: Machine,
    archs: Sequence[Arch],
    log: Log,
    modules: Sequence[str] = OPENPCDET_IMPORTS,
    more_steps: Sequence[str] = (),
) -> Passed:
    """Raises StepFailed unless that Python computes on the CPU, and on the free cards that `archs` cover."""
    steps = ["torch", "numpy", "imports", *more_steps, *_STEPS]
    on_cpu = prober.seeing("").run(steps, modules=modules)
    _require(on_cpu, "the CPU", prober.name, log)
    places, remarks = ["the CPU"], []
    for run in _runs_on_cards(prober, machine, archs, log):
        if run.unavailable:
            remarks.append(str(run))
            continue
        outcomes = dict(run.outcomes)
        for step, outcome in run.outcomes.items():
            if not outcome.passed and is_known_fft_fault(step, run.gpu.arch, torch_cuda_of(on_cpu)):
                remarks.append(f"torch.fft fails on {run.gpu}, but OpenPCDet does not use it")
                del outcomes[step]
        _require(outcomes, str(run.gpu), prober.name, log)
        places.append(str(run.gpu))
    summary = "; ".join([f"checked on {' and '.join(places)}", *remarks])
    log.write(summary)
    return Passed(on_cpu, summary)
