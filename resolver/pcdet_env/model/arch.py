"""Compute capabilities: what a GPU is, and what code is compiled for."""

import re
from collections.abc import Iterable
from functools import total_ordering
from typing import Final

from pcdet_env.base.errors import UserError

# 8.6, 86, sm_86, sm86, compute_86, 8.0+PTX, 86-real. Code for 9.0 runs wherever code for 9.0a does.
_ARCH = re.compile(
    r"(?:(?P<kind>sm|cc|compute)[_-]?)?(?P<major>1\d|[1-9])\.?(?P<minor>\d)[af]?(?:-real)?(?P<ptx>\+ptx)?",
    re.ASCII | re.IGNORECASE,
)
# Jetson modules, which have their own cubins.
_TEGRA = {(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (10, 1), (11, 0)}


# Not a dataclass, which msgspec would store as an object instead of as text.
@total_ordering
class Arch:
    __slots__ = ("major", "minor", "ptx")

    def __init__(self, major: int, minor: int, ptx: bool = False) -> None:
        """`ptx` says whether PTX is embedded beside the cubin."""
        self.major: Final = major
        self.minor: Final = minor
        self.ptx: Final = ptx

    @classmethod
    def parse(cls, text: str) -> "Arch":
        if arch := match_arch(text.strip()):
            return arch
        raise ValueError(f"{text[:60]!r} is not an arch")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arch) and (self.number, self.ptx) == (other.number, other.ptx)

    def __lt__(self, other: "Arch") -> bool:
        return (self.number, self.ptx) < (other.number, other.ptx)

    def __hash__(self) -> int:
        return hash((self.number, self.ptx))

    def __repr__(self) -> str:
        return f"Arch({self})"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}{'+PTX' if self.ptx else ''}"

    @property
    def number(self) -> int:
        """As nvcc and CMake write it: 86."""
        return self.major * 10 + self.minor

    @property
    def sm(self) -> str:
        return f"sm_{self.number}"

    @property
    def cubin(self) -> "Arch":
        return Arch(self.major, self.minor)

    @property
    def is_tegra(self) -> bool:
        return (self.major, self.minor) in _TEGRA

    def runs_on(self, gpu: "Arch") -> bool:
        """Whether this cubin runs on that GPU. PTX never counts."""
        if self.is_tegra or gpu.is_tegra:
            return self.cubin == gpu.cubin
        return self.major == gpu.major and self.minor <= gpu.minor


def covers(archs: Iterable[Arch], gpu: Arch) -> bool:
    return any(arch.runs_on(gpu) for arch in archs)


def match_arch(text: str) -> Arch | None:
    if not (found := _ARCH.fullmatch(text.replace(" ", ""))):
        return None
    ptx = bool(found["ptx"]) or (found["kind"] or "").lower() == "compute"
    return Arch(int(found["major"]), int(found["minor"]), ptx)


def parse_arch(text: str) -> Arch:
    try:
        return Arch.parse(text)
    except ValueError as error:
        raise UserError(
            f"{error}. Write a compute capability such as 8.6, 86, sm_86 or 8.0+PTX, "
            "or name the card with --gpu."
        ) from None


def distinct(archs: Iterable[Arch]) -> tuple[Arch, ...]:
    """Sorted, with one entry for each cubin."""
    # Sorting puts 8.0+PTX after 8.0, so it is the one that stays.
    return tuple({arch.cubin: arch for arch in sorted(archs)}.values())


def arch_words(texts: str | Iterable[str]) -> list[str]:
    """Splits lists of archs (`7.5;8.0+PTX`, `75, 80`)."""
    joined = texts if isinstance(texts, str) else ";".join(texts)
    return re.findall(r"[^\s;,'\"\[\]]+", re.sub(r" ?\+ ?", "+", " ".join(joined.split())))


def parse_archs(texts: str | Iterable[str]) -> tuple[Arch, ...]:
    return distinct(map(parse_arch, arch_words(texts)))


def format_archs(archs: Iterable[Arch]) -> str:
    """The syntax of TORCH_CUDA_ARCH_LIST and CUMM_CUDA_ARCH_LIST."""
    return ";".join(map(str, archs))
