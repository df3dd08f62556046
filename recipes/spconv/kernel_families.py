"""Which of spconv's GEMM kernels a GPU can select, and so which architectures each is compiled for."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Arch:
    capability: tuple[int, int]
    ptx: bool = False

    @property
    def gencode(self) -> str:
        number = "{}{}".format(*self.capability)
        code = f"[sm_{number},compute_{number}]" if self.ptx else f"sm_{number}"
        return f"-gencode=arch=compute_{number},code={code}"

    def __str__(self) -> str:
        return "{}.{}".format(*self.capability) + "+PTX" * self.ptx


def parse_archs(text: str) -> list[Arch]:
    """Parse a list such as "7.5;8.0+PTX", oldest first."""
    archs = []
    for entry in text.split(";"):
        major, minor = entry.removesuffix("+PTX").split(".")
        archs.append(Arch((int(major), int(minor)), entry.endswith("+PTX")))
    return sorted(archs)


@dataclass(frozen=True)
class Family:
    """Kernels that the tuners offer to the same GPUs: from `first` up to, but not including, `retired`."""

    name: str
    per_unit: int  # as much work as the sorts, the longest unit; each further unit costs 5 s
    first: tuple[int, int] = (0, 0)
    retired: tuple[int, int] | None = None

    def targets(self, archs: list[Arch]) -> list[Arch]:
        return [
            arch
            for arch in archs
            if self.first <= arch.capability and (self.retired is None or arch.capability < self.retired)
        ]


# Source: get_all_available in spconv/csrc/sparse/convops.py, and each kernel's min_arch().
SIMT = Family("simt", per_unit=35)
SIMT_HALF_CONV = Family("simt_half_conv", per_unit=25, retired=(7, 0))
VOLTA = Family("volta", per_unit=34, first=(7, 0), retired=(7, 5))
TURING = Family("turing", per_unit=30, first=(7, 5))
AMPERE = Family("ampere", per_unit=30, first=(8, 0))


def family(algorithm: str, *, half_conv: bool) -> Family:
    if algorithm == "Simt":
        return SIMT_HALF_CONV if half_conv else SIMT
    return {"Volta": VOLTA, "Turing": TURING, "Ampere": AMPERE}[algorithm]
