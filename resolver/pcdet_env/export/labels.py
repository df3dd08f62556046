"""How a wheel's version says what it is for: 2.3.8+pcdet.cu130.sm90.KEY, which counts as 2.3.8."""

import re
from collections.abc import Sequence

import packaging.version

from pcdet_env.model.arch import Arch, parse_archs
from pcdet_env.model.version import Version

_MARK = "+pcdet."


def cuda_label(cuda: Version | None) -> str:
    return f"cu{cuda.tag}" if cuda else "cpu"


def arch_labels(archs: Sequence[Arch]) -> list[str]:
    return [f"sm{arch.number}{'ptx' if arch.ptx else ''}" for arch in archs]


def labelled(version: str, labels: Sequence[str]) -> str:
    return str(packaging.version.Version(version + _MARK + ".".join(labels)))


def is_ours(version: str) -> bool:
    return _MARK in version


def archs_in(version: str) -> tuple[Arch, ...]:
    labels = re.findall(r"\.(sm\d+(?:ptx)?)", version.partition(_MARK)[2])
    return parse_archs(label.replace("ptx", "+PTX") for label in labels)
