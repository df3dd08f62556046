"""From a card's name, as nvidia-smi prints it or as people type it, to its compute capability."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path

from pcdet_env.base.documents import read_yaml
from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import match_arch, parse_arch
from pcdet_env.model.machine import Gpu

_LONGEST_NAME = 200
# What says nothing about the chip.
_NOISE = re.compile(
    r"""\b(?:
      nvidia | geforce | tesla | grid | corporation | gpu | graphics | card | tensor\ core | nvgpu | hgx
    | laptop | mobile | notebook | embedded | (?:with\ )?max\ ?q(?:\ design)? | workstation | server | edition
    | founders | generation | gen | collectors | ti | super | d | v2 | lhr | oem | sff | active | ls | h | n
    | (?:g[kma]|tu|ad)\d{3}\w* | rev\ \w\d            # lspci's chip and revision
    | pcie | pci\ e | sxm\d? | nvl\d* | dgxs | fhhl | hbm\de? | 3e | ac | mig(?:\ \dg)?
    | l | m | cnx | dc | passive | g?ddr\dx? | \d+\ ?gi?b | \d{1,3}g
    | asus | msi | gigabyte | evga | zotac | pny | palit | gainward | galax | colorful | inno3d | leadtek
    | dell | hpe? | lenovo | gaming | oc | turbo       # who made the board, and its trade name
    | \d{1,2}\ ?x | x\ ?\d{1,2}                      # how many
    )\b""",
    re.VERBOSE,
)
# Where people leave a space out: rtx3090, 3090ti, 8xa100, 6000ada, titanx.
_JOINTS = re.compile(
    r"(?<=rtx)(?=\w)|(?<=gtx)(?=\d)|(?<=\bgt)(?=\d)|(?<=pro)(?=\d)|(?<=titan)(?=\w)|(?<=\b\dx)(?=\w)"
    r"|(?<=[45]090)(?=d\b)|(?=super|sxm|pcie|ada\b)|(?<=\d{3})(?=ti)|(?<=geforce)|(?<=nvidia)|(?<=tesla)"
)
# A vGPU profile, such as V100DX-16C or A100-2-10CME. The letters after the card's name tell its board.
_VGPU_PROFILE = re.compile(r"(?<=\d)(?:dx|xm|xs|[dxlcps])?(?P<ada>[- ]ada)?(?:-\d)?-\d{1,3}[abcq](?:me|4)?\b")
# Variants with the chip of the plain card: PG506-232, P106-100, RTX 2000E Ada, RTX 3060M, RTX A4000H.
_VARIANT = re.compile(
    r"(?:(?<=\bpg\d{3})|(?<=\bp10\d))-\d{3}|(?<=\d000)[eh]\b|(?<=[34]0[5-9]0)m\b|(?<=\bti)m\b"
)


def _words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", name.replace("™", "")).lower()
    plain = re.sub(r"\bgrid (?=rtx ?[68]000)", "quadro ", plain)  # profiles of later cards begin with NVIDIA
    plain = _VARIANT.sub("", _VGPU_PROFILE.sub(r"\g<ada>", plain))
    plain = re.sub(r"\bdc-\S+|(?<=\d)/\d+", "", plain)  # lspci writes "Quadro RTX 6000/8000"
    plain = re.sub(r"(?<=\d{4})s\b|:\d+$", "", plain)  # 2080S is short for Super; Slurm writes gpu:a100:4
    plain = re.sub(r"a(?=\d{4} ada)|[^a-z0-9]+", " ", plain)  # shops call the RTX 6000 Ada "A6000 Ada"
    return _NOISE.sub(" ", _JOINTS.sub(" ", plain)).split()


@cache
def known_gpus() -> dict[Gpu, frozenset[str]]:
    """Every card in gpus.yaml, with the words of its name."""
    table = read_yaml(Path(__file__).with_name("gpus.yaml"))
    return {
        Gpu(name, parse_arch(arch), arm_only=host == "aarch64"): frozenset(name.lower().split())
        for host, cards in table.items()
        for arch, names in cards.items()
        for name in names
    }


def _candidates(name: str) -> list[Gpu]:
    words = _words(name)
    # A family alone, such as "Blackwell" or "GeForce RTX", names no card.
    if not re.search(r"\d|titan|jetson|xavier|orin|thor|spark", " ".join(words)):
        return []
    known = known_gpus()
    if name.endswith("..."):  # narrow tables cut names, often within a word
        # The cut may have fallen in a word that is ignored anyway: "A100 80G...".
        *whole, cut = words if re.search(rf"{words[-1]}\.\.\.$", name.lower()) else [*words, ""]
        begun = [gpu for gpu, its in known.items() if its >= {*whole} and any(w.startswith(cut) for w in its)]
        return begun or _candidates(" ".join(whole))
    exact = [gpu for gpu, its in known.items() if its == {*words}]
    return exact or [gpu for gpu, its in known.items() if its >= {*words}]


@lru_cache(maxsize=256)
def is_gpu_name(text: str) -> bool:
    """Whether it names a card, or one of several. A bare number in a listing is an index or a size."""
    return len(text) <= _LONGEST_NAME and bool(re.search("[A-Za-z]", text) and _candidates(text))


def _suggestions(name: str) -> list[Gpu]:
    import difflib

    typed = " ".join(_words(name))

    def likeness(gpu: Gpu) -> float:
        forms = (gpu.name, gpu.name.split()[-1])
        return max(difflib.SequenceMatcher(None, typed, form.lower()).ratio() for form in forms)

    return [gpu for gpu in sorted(known_gpus(), key=likeness, reverse=True)[:5] if likeness(gpu) >= 0.6]


def _listed(gpus: Iterable[Gpu]) -> str:
    return ", ".join(f"{gpu.name} ({gpu.arch})" for gpu in gpus)


@lru_cache(maxsize=256)
def find_gpu(name: str) -> Gpu | None:
    """None unless the name tells the arch."""
    name = " ".join(name[:_LONGEST_NAME].split())
    found = _candidates(name)
    return Gpu(name, found[0].arch, found[0].arm_only) if len({gpu.arch for gpu in found}) == 1 else None


def gpu_named(name: str) -> Gpu:
    if gpu := find_gpu(name):
        return gpu
    name = " ".join(name[:_LONGEST_NAME].split())
    found = _candidates(name)
    if name.endswith("..."):
        raise UserError(
            f"nvidia-smi cut the name {name!r} too short to tell the card. "
            "Add the output of `nvidia-smi -L`, or name the card with --gpu."
        )
    if found:
        raise UserError(f"The GPU name {name!r} is ambiguous. Give one of these to --gpu: {_listed(found)}.")
    similar = _suggestions(name)
    raise UserError(
        f"Unknown GPU {name!r}.{f' Did you mean {_listed(similar)}?' if similar else ''} "
        "--gpu also takes the compute capability, such as 8.6, which "
        "`nvidia-smi --query-gpu=compute_cap --format=csv` prints."
    )


def parse_gpus(text: str) -> list[Gpu]:
    """Reads a name or a compute capability, or several between commas or semicolons."""
    gpus = []
    for part in re.split(r"[,;\n]", text.strip().strip(",;")):
        words = re.sub(r"(?i)\bsm +", "sm", part).split()
        archs = [arch for word in words if (arch := match_arch(word))]
        if archs and len(archs) == len(words):
            gpus += [Gpu("", arch.cubin) for arch in archs]
        else:
            gpus.append(gpu_named(part))
    return gpus
