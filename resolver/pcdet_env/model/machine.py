"""A machine, whether probed or described."""

import re
from collections import Counter
from dataclasses import dataclass

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.version import Version

PLATFORM = "linux-x86_64"
"""The only one that the locks are made for."""


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: Arch
    arm_only: bool = False
    """Soldered beside an Arm processor, as in a Jetson or a GH200."""

    def __str__(self) -> str:
        return f"{self.name} ({self.arch.sm})" if self.name else self.arch.sm


@dataclass(frozen=True)
class Machine:
    gpus: tuple[Gpu, ...] = ()
    driver: Version | None = None
    glibc: Version | None = None
    platform: str = PLATFORM
    wsl: bool = False
    """Under WSL2 the driver is Windows' and has Windows' version numbers."""
    is_local: bool = False
    """The GPUs are the ones that this process can use."""
    driver_sees_gpus: bool = False
    """The driver itself listed the GPUs, so it is neither too old nor too new for them."""
    fault: str | None = None
    """Why the driver could not be asked. The GPUs are then unknown, which is not the same as none."""
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        cards = [f"{count} x {gpu}" if count > 1 else str(gpu) for gpu, count in Counter(self.gpus).items()]
        facts = [
            *(cards or ["GPUs unknown" if self.fault else "no GPU"]),
            self.driver and f"driver {self.driver}",
            self.wsl and "WSL2",
            self.glibc and f"glibc {self.glibc}",
        ]
        return ", ".join(fact for fact in facts if isinstance(fact, str))


def parse_driver(text: str) -> Version:
    if found := re.fullmatch(r"[rv]?([1-9]\d\d(?:\.\d{1,3}){0,2})(?:\.x+|\.\*)?", text.strip().lower()):
        return Version.parse(found[1])
    raise UserError(
        f"{text[:60]!r} is not a driver version. Give the number after `Driver Version` in nvidia-smi, "
        "such as 535.104.05, not the CUDA version."
    )


def parse_glibc(text: str) -> Version:
    if found := re.fullmatch(r"2\.\d{1,3}(?:\.\d{1,4})?", text.strip()):
        return Version.parse(found[0])
    raise UserError(f"{text[:60]!r} is not a glibc version. `ldd --version` prints one, such as 2.31.")


def is_windows_driver(driver: Version) -> bool:
    """Linux branches are multiples of five since 418, while Windows counts on: 536.23, 537.13."""
    return driver.major > 418 and driver.major % 5 != 0
