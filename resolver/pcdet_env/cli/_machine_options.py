"""The options that say which machine an environment is for, and what is asked of it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pcdet_env.base.errors import UserError
from pcdet_env.choice.constraints import Constraints, parse_constraint
from pcdet_env.machine.describe import describe
from pcdet_env.model.arch import parse_archs
from pcdet_env.model.machine import Machine

GpuOption = Annotated[
    list[str] | None,
    Option("--gpu", metavar="GPU", help="A card of another machine: 'RTX 3090', 8.6 or sm_86. Repeatable."),
]
DriverOption = Annotated[
    str | None, Option("--driver", metavar="VERSION", help="That machine's NVIDIA driver: 535.104.05.")
]
GlibcOption = Annotated[
    str | None, Option("--glibc", metavar="VERSION", help="That machine's glibc, if not the same as here.")
]
FromOption = Annotated[
    Path | None,
    Option("--from", metavar="FILE", help="Output of nvidia-smi or `resolve --json`; - is standard input."),
]
ArchOption = Annotated[
    list[str] | None,
    Option("--arch", metavar="ARCH", help="Compile for exactly this: 8.6, sm_86 or 8.0+PTX. Repeatable."),
]
TorchOption = Annotated[str | None, Option("--torch", metavar="SPEC", help="Such as 2.5 or '>=2.4,<2.8'.")]
CudaOption = Annotated[str | None, Option("--cuda", metavar="SPEC", help="Such as 11.8 or 12.")]
PythonOption = Annotated[str | None, Option("--python", metavar="SPEC", help="Such as 3.11.")]
NewestOption = Annotated[bool, Option("--newest", help="Take the newest torch that fits.")]


def machine_from(
    gpu: list[str] | None, driver: str | None, from_file: Path | None, glibc: str | None = None
) -> Machine:
    return describe(gpu or (), driver, glibc, from_file)


def constraints_from(
    arch: list[str] | None,
    torch: str | None = None,
    cuda: str | None = None,
    python: str | None = None,
    newest: bool = False,
) -> Constraints:
    archs = parse_archs(arch or ())
    if arch and not archs:
        raise UserError("--arch is empty. Give a compute capability such as 8.6, or leave the option out.")
    texts = {"torch": torch, "cuda": cuda, "python": python}
    versions = {what: parse_constraint(what, text) for what, text in texts.items() if text is not None}
    return Constraints(**versions, newest=newest, archs=archs)
