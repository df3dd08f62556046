import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base.errors import UserError
from pcdet_env.machine.names import gpu_named, known_gpus, parse_gpus

NAMES = {
    "3.5": "Tesla K40m | GeForce GTX TITAN | GTX 780 Ti",
    "3.7": "Tesla K80 | k80",
    "5.2": "GeForce GTX TITAN X | Tesla M40 24GB | 980ti | 970",
    "6.0": "Tesla P100-PCIE-16GB | Tesla P100-PCIE...",
    "6.1": "TITAN X (Pascal) | NVIDIA TITAN Xp COLLECTORS EDITION | titanxp | gtx1080ti | GeForce GTX 108..."
    " | GeForce GTX 1060 6GB | p40 | Quadro P400 | GeForce GTX 1070 with Max-Q Design",
    "7.0": "Tesla V100-SXM2-32GB | Tesla V100S-PCIE-32GB | Tesla V100-DGXS... | v100_32g | Titan V"
    " | Tesla V100-SXM2-32GB-LS | Tesla V100-SXM3-32GB-H | Tesla V100-SXM2-16GB-N",
    "7.5": "Tesla T4 | GRID T4-16Q | NVIDIA T400 4GB | Quadro RTX 6000 | 2080 Ti | 2070S | TITAN RTX"
    " | 1660 super | GeForce RTX 208... | rtx titan",
    "8.0": "NVIDIA A100-SXM4-80GB | NVIDIA A100 80GB PCIe | A100 | 8xA100 | A100 x 4 | NVIDIA A100 80G..."
    " | a800 | A30 | NVIDIA A100-SXM... | NVIDIA A100-SXM4-40GB MIG 1g.5gb | GRID A100D-40C | A100SXM4"
    " | gpu:a100:4",
    "8.6": "NVIDIA GeForce RTX 3090 | rtx3090 | RTX_3080_Ti | 3090ti | 2 x RTX 3090 | A10 | NVIDIA A10G"
    " | a6000 | NVIDIA RTX A1000 Laptop GPU | rtxa5000 | RTX 2050 | GeForce RTX™ 3060 | sm_86 | 86 | 8.6"
    " | SM 86"
    " | NVIDIA Corporation GA102 [GeForce RTX 3090] (rev a1) | GeForceRTX3070 | 3060 laptop",
    "8.9": "NVIDIA GeForce RTX 4090 D | 4090D | 4070 Ti SUPER | 4070tisuper | L4 | NVIDIA L40S | 6000ada"
    " | NVIDIA RTX 6000 Ada Generation | NVIDIA RTX 4000 SFF Ada Generation | RTX A6000 Ada",
    "9.0": "NVIDIA H100 80GB HBM3 | H100 NVL | h100-pcie | NVIDIA H20 | NVIDIA H20-3e | H200 | 90",
    "10.0": "NVIDIA B200 | 100 | sm_100",
    "10.3": "NVIDIA B300 SXM6 AC",
    "12.0": "NVIDIA GeForce RTX 5090 | 5070ti | 120 | rtx pro 6000 | NVIDIA GeForce RTX 5090 D v2"
    " | NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
}
PROFILES_AND_VARIANTS = {
    "5.2": "GRID M60-8Q | GRID M60-1B4",
    "6.0": "GRID P100X-16C | GRID P100C-12Q",
    "6.1": "GRID P40-24A | P106-100 | NVIDIA P104-100",
    "7.0": "GRID V100D-16C | GRID V100DX-32Q | GRID V100X-8C | GRID V100S-4C | Tesla V100-SXM2-32GB-L"
    " | Tesla PG500-216",
    "7.5": "GRID T4-2B | GRID RTX6000P-6Q | GRID RTX8000-48Q | Tesla T10 | NVIDIA CMP 40HX"
    " | Quadro RTX 6000/8000",
    "8.0": "GRID A100X-40C | GRID A100D-7-80C | GRID A100-1-5CME | NVIDIA A30-2-12C | GRID A800D-80C"
    " | NVIDIA PG506-232 | NVIDIA A100-PG509-200 | NVIDIA A800 40GB Active",
    "8.6": "NVIDIA A10-24Q | NVIDIA A16-2B | NVIDIA RTXA6000-48Q | NVIDIA A10M | RTX 3060 Ti GDDR6X"
    " | MSI GeForce RTX 3090 Gaming OC | RTX 3070 TiM | RTX 3060M",
    "8.9": "NVIDIA L40S-48C | NVIDIA L4-6Q | NVIDIA RTX6000-Ada-48Q | NVIDIA RTX 2000E Ada Generation",
    "9.0": "NVIDIA H100XM-80C | NVIDIA H100L-1-12C | NVIDIA H20-96C | NVIDIA H800 NVL",
    "12.0": "NVIDIA RTX Pro 6000 Blackwell DC-96Q | NVIDIA RTX 6000D | RTX5090D",
}
ALL_NAMES = [*NAMES.items(), *PROFILES_AND_VARIANTS.items()]


@pytest.mark.parametrize(("arch", "name"), [(a, n) for a, names in ALL_NAMES for n in names.split(" | ")])
def test_names_as_printed_and_as_typed(arch, name):
    assert [str(gpu.arch) for gpu in parse_gpus(name)] == [arch]


def test_every_known_name_finds_its_own_card():
    assert [gpu_named(gpu.name) for gpu in known_gpus()] == list(known_gpus())


def test_one_option_may_hold_several():
    assert [str(gpu.arch) for gpu in parse_gpus("T4, RTX 4090; 8.0 9.0")] == ["7.5", "8.9", "8.0", "9.0"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("RTX 6000", r"ambiguous.*Quadro RTX 6000 \(7.5\).*RTX 6000 Ada \(8.9\).*PRO 6000"),
        ("Titan X", r"ambiguous.*\(5.2\).*\(6.1\)"),
        ("Titan", "ambiguous"),
        ("RTX 3091", "Did you mean RTX 3090"),
        ("H1000", "Did you mean H100"),
        ("RTX 6090", "Unknown GPU"),
        ("Blackwell", "Unknown GPU"),
        ("Radeon RX 580", "Unknown GPU"),
        ("NVIDIA Graphics Device", "compute_cap"),
        ("", "Unknown GPU"),
        ("NVIDIA GeForce ...", "nvidia-smi -L"),
        ("NVIDIA RTX 6000...", "nvidia-smi -L"),
    ],
)
def test_a_doubtful_name_is_never_guessed(name, message):
    with pytest.raises(UserError, match=message):
        parse_gpus(name)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text() | st.text("rtxa0369 .-_,", max_size=14))
def test_any_text_gives_gpus_or_a_message(text):
    with contextlib.suppress(UserError):
        assert parse_gpus(text)
