"""Turns the pasted output of nvidia-smi or a program like it, from one node or many, into a machine."""

import re
from dataclasses import replace

from pcdet_env.base.errors import UserError
from pcdet_env.machine.listings import DRIVER, Card, cards_in, listings
from pcdet_env.machine.names import find_gpu, gpu_named
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import PLATFORM, Gpu, Machine, is_windows_driver, parse_driver, parse_glibc
from pcdet_env.model.version import Version

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\(B")
# | NVIDIA-SMI 535.103    Driver Version: 537.13    CUDA Version: 12.2 |
# The first number is the program's own and the last may be cuda-compat's. 610 says "KMD Version".
# gpustat ends its first line with the year and the driver.
_DRIVER_LABEL = re.compile(
    rf"(?:(?:Driver|KMD)(?:\sVersion)?\s*[:|,]|<driver_version>"
    rf"|Kernel Module(?: for \w+)?|:\d\d 20\d\d)\s*({DRIVER})",
    re.I,
)
_GLIBC = re.compile(r"(?:Libc\sversion:\s*glibc-|\bldd \([^)\n]{1,80}\) )(2\.\d{1,3})")
# Up to Python 3.8, collect_env may print this whatever the system has.
_GLIBC_UNKNOWN = Version.parse("2.10")
_ARM = re.compile(r"Python platform: \S*-aarch64|\bArchitecture:\s+aarch64")
_FAILURE = re.compile(r"SMI has failed|NVML:|version mismatch")

REBOOT = (
    "The NVIDIA driver was upgraded, but the old kernel module is still loaded "
    "(Driver/library version mismatch). Reboot, then try again."
)


def _arch_of_name(name: str) -> Arch | None:
    gpu = find_gpu(name)
    return gpu.arch if gpu else None


def _arch(card: Card) -> Arch | None:
    return card.arch or _arch_of_name(card.name)


def _may_be_same(one: Card, other: Card) -> bool:
    if _arch(one) and _arch(other) and _arch(one) != _arch(other):
        return False
    short, long = sorted((one.name, other.name), key=lambda name: len(name.removesuffix("...")))
    is_cut = short.endswith("...") and long.startswith(short.removesuffix("..."))
    return not short or short == long or is_cut


def _fuller(one: Card, other: Card) -> Card:
    best = max(
        one, other, key=lambda card: (_arch_of_name(card.name) is not None, len(card.name.rstrip(".")))
    )
    return replace(best, arch=one.arch or other.arch)


def _nodes(cards: list[Card]) -> list[list[Card]]:
    """Neighbouring listings in different forms are of one node if they agree card by card."""
    nodes: list[list[Card]] = []
    forms: set[str] = set()
    for listing in listings(cards):
        last = nodes[-1] if nodes else []
        if (
            listing[0].form not in forms
            and len(listing) == len(last)
            and all(map(_may_be_same, last, listing))
        ):
            nodes[-1] = list(map(_fuller, last, listing))
            forms.add(listing[0].form)
        else:
            nodes.append(listing)
            forms = {listing[0].form}
    return nodes


def _gpu(card: Card) -> Gpu:
    if card.arch and card.arch != _arch_of_name(card.name):
        return Gpu(card.name, card.arch)
    if not card.name:
        raise UserError(
            f"Line {card.line} has no name for its card. Query `name` too, or give it with --gpu."
        )
    try:
        return gpu_named(card.name)
    except UserError as error:
        raise UserError(f"Line {card.line}: {error}") from None


def _fault(text: str, has_cards: bool) -> str | None:
    for number, line in enumerate(text.splitlines(), 1):
        if not _FAILURE.search(line):
            continue
        if has_cards:
            raise UserError(
                f"Line {number} says that nvidia-smi failed, so the cards of one node are unknown. "
                "Delete the line to leave that node out, or name all the cards with --gpu."
            )
        failure = " ".join(line.split())[:200]
        return REBOOT if "version mismatch" in text else f"nvidia-smi could not reach the driver: {failure}"
    return None


def find_machine(text: str, gpus: tuple[Gpu, ...] = ()) -> Machine | None:
    """`gpus`, if given, stand in for those of the text, whose names may be cut or unknown."""
    text = _COLOUR.sub("", text)
    cards = list(cards_in(text))
    if not gpus and (fault := _fault(text, bool(cards))):
        return Machine(fault=fault)
    if not (gpus := gpus or tuple(_gpu(card) for node in _nodes(cards) for card in node)):
        return None
    # One environment must run on every node, so the oldest driver and glibc count.
    drivers = [*_DRIVER_LABEL.findall(text), *(card.driver for card in cards if card.driver)]
    driver = min(map(parse_driver, drivers), default=None)
    glibcs = (version for version in map(parse_glibc, _GLIBC.findall(text)) if version > _GLIBC_UNKNOWN)
    return Machine(
        gpus,
        driver,
        glibc=min(glibcs, default=None),
        platform="linux-aarch64" if _ARM.search(text) else PLATFORM,
        wsl=driver is not None and is_windows_driver(driver),
        driver_sees_gpus=True,
    )


def parse_output(text: str, gpus: tuple[Gpu, ...] = ()) -> Machine:
    if machine := find_machine(text, gpus):
        return machine
    raise UserError(
        "It lists no GPU. Paste the whole output of `nvidia-smi`, or of "
        "`nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv`."
    )
