from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.choice.choose import choose, choose_named, torch_arch_list
from pcdet_env.choice.constraints import parse_constraint
from pcdet_env.cli._machine_options import constraints_from
from pcdet_env.machine.describe import describe
from pcdet_env.model.arch import format_archs, parse_arch, parse_archs
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.spec import read_spec
from pcdet_env.model.version import Version

NAMES = ["torch21-cu118", "torch113", "torch23-cu118", "torch25-cu126", "torch210-cu129", "torch211-cu130"]
T21, T113, T23, T25, T210, T211 = NAMES
SPECS = {name: read_spec(project.envs_folder() / f"{name}.yaml") for name in (*NAMES, "cpu")}

# GPUs, driver, environment, archs, rollback
SERVED = [
    ("GTX 750 Ti", "535.183.01", T21, "5.0", T113),
    ("GTX TITAN X", "470.82.01", T21, "5.2", T113),
    ("P100", "460.32.03", T21, "6.0", T113),
    ("GTX 1080 Ti", "580.95.05", T21, "6.1", T113),
    ("GTX 1080 Ti", "581.57", T21, "6.1", T113),  # WSL2
    ("V100", "450.119.04", T21, "7.0", T113),
    ("T4", "610.43.02", T21, "7.5", T113),
    ("RTX 2080 Ti", "452.39", T21, "7.5", T113),  # WSL2
    ("A100", "450", T21, "8.0", T113),
    ("A800", "525.105.17", T21, "8.0", T113),
    ("RTX 3090", "455.23.05", T21, "8.6", T113),
    ("RTX 3060 Laptop GPU", "537.13", T21, "8.6", T113),  # WSL2
    ("A10G", None, T21, "8.6", T113),
    ("RTX 4090", "520.56.06", T21, "8.9", T113),
    ("L40S", "570.133.07", T21, "8.9", T113),
    ("H100", "520.61.05", T23, "9.0", None),
    ("H100", "527.41", T23, "9.0", None),  # WSL2, below its floor for CUDA 12
    ("H100", "525.60.13", T25, "9.0", T210),
    ("H20", "535.161.08", T25, "9.0", T210),
    ("H200", "580.65.06", T25, "9.0", T210),
    ("H800", None, T25, "9.0", T210),
    ("B200", "570.86.15", T210, "10.0", None),
    ("B300", "580.82.07", T210, "10.3", T211),
    ("RTX 5090", "570.133.07", T210, "12.0", None),
    ("RTX 5090", "580.65.06", T210, "12.0", T211),
    ("GTX 1060, RTX 5080", "580.65.06", T210, "6.1;12.0", None),  # CUDA 13 has dropped Pascal
    ("RTX 5070 Ti", "576.02", T210, "12.0", None),  # WSL2
    ("RTX PRO 6000", "610.43.02", T210, "12.0", T211),
    ("M60, V100", "470.82.01", T21, "5.2;7.0", T113),
    ("RTX 4090, GTX 1080, RTX 4090", "550.54.14", T21, "6.1;8.9", T113),
    ("A100, H100", "535.104.05", T25, "8.0;9.0", T210),
    ("A100, H100", "520.61.05", T23, "8.0;9.0", None),
    ("GTX 1060, RTX 5080", "575.57.08", T210, "6.1;12.0", None),
    ("B200, RTX 5090, H100", "580.95.05", T210, "9.0;10.0;12.0", T211),
]
# GPUs, driver, what the reasons must say
REFUSED = [
    ("GTX 680", "470.82.01", "too old"),
    ("Tesla K40m", "470.82.01", "oldest supported arch is sm_37"),
    ("Tesla K80", "470.256.02", "torch21-cu118: there is no cubin for sm_37 in its libcudnn and libmagma"),
    ("Tesla K80", "470.256.02", "torch113: there is no cubin for sm_37 in its libcudnn"),
    ("K80, V100", "470.82.01", "For V100 (sm_70) alone, torch21-cu118 fits"),
    ("B300", "570.172.08", "Blackwell Ultra needs driver 575"),
    ("P100", "418.87.01", "install driver 450.80.02 or newer, up to the 580 branch"),
    ("Tesla K80", "535.104.05", "Kepler ends with branch 470"),
    ("GTX 1080", "590.44.01", "up to the 580 branch"),
    ("V100", "410.48", "To get torch21-cu118, install driver 450.80.02"),
    ("T4", "450.51.06", "install driver 450.80.02"),
    ("RTX 2070", "451.67", "install Windows driver 452.39"),
    ("RTX 3090", "440.100", "install driver 455"),
    ("H100", "470.82.01", "To get torch25-cu126, install driver 525.60.13"),
    ("RTX 5090", "470.82.01", "To get torch210-cu129, install driver 570"),
    ("RTX 5090", "550.54.14", "Blackwell needs driver 570"),
    ("13.0", "650.10", "no cubin for sm_130"),
    ("Jetson AGX Orin", None, "Arm"),
    ("GH200", "550.54.14", "Arm"),
    ("K80, RTX 4090", None, "No driver runs both"),
    ("K80, H100", None, "For H100 (sm_90) alone, torch25-cu126 fits"),
    ("Quadro K2000, RTX 3090", "470.82.01", "give --gpu 8.6"),
]


def machine(gpus, driver=None, glibc="2.35"):
    return describe([gpus], driver, glibc)


def chosen(machine, specs=SPECS, arch=None, **constraints):
    return choose(machine, specs, constraints_from(arch, **constraints))


def summary(choice):
    return (
        choice.env and choice.env.name,
        format_archs(choice.archs),
        choice.rollback and choice.rollback.name,
    )


@pytest.mark.parametrize(("gpus", "driver", "env", "archs", "rollback"), SERVED)
def test_machines_that_are_served(gpus, driver, env, archs, rollback):
    choice = chosen(machine(gpus, driver))
    assert summary(choice) == (env, archs, rollback)
    assert not choice.fallback
    assert all(any(reason.startswith(name) for reason in choice.reasons) for name in SPECS)


@pytest.mark.parametrize(("gpus", "driver", "advice"), REFUSED)
def test_machines_that_are_refused(gpus, driver, advice):
    choice = chosen(machine(gpus, driver))
    assert choice.env is None
    assert advice in " ".join(choice.reasons)


def test_no_gpu_gives_the_default_archs_and_says_so():
    choice = chosen(Machine())
    assert summary(choice) == (T21, "7.5;8.0+PTX", T113)
    assert "No GPU was found" in choice.notes[0]


def test_no_ptx_is_added_that_the_driver_cannot_compile():
    assert summary(chosen(Machine(driver=Version.parse("470.82.01")))) == (T21, "7.5;8.0", T113)


def test_running_from_ptx_is_said_plainly():
    assert "compiles its PTX" in chosen(machine("H100", "520.61.05")).notes[0]


def test_a_spec_or_record_that_lists_no_libraries_is_not_offered_to_a_k80():
    with pytest.raises(UserError, match="sm_37 in its libcudnn"):
        choose_named(replace(SPECS[T21], library_archs={}), machine("K80"))


def test_the_fft_that_fails_on_ada_is_said_plainly():
    assert "torch.fft fails on sm_89" in choose_named(SPECS[T113], machine("RTX 4090", "550")).notes[0]
    assert not choose_named(SPECS[T113], machine("RTX 3090", "550")).notes
    assert not chosen(machine("RTX 4090", "550")).notes


def test_cuda_13_4_is_known():
    assert choose_named(replace(SPECS[T211], cuda=Version("13.4")), machine("RTX 5090", "615")).env


def test_an_old_glibc():
    assert summary(chosen(machine("H100", "535.104.05", "2.17"))) == (T23, "9.0", None)
    assert "with glibc 2.28 or newer" in " ".join(chosen(machine("5090", "575.57.08", "2.27")).reasons)


def test_a_broken_driver_stops_the_choice_unless_archs_are_given():
    broken = Machine(fault="Reboot.", is_local=True)
    assert chosen(broken).env is None
    assert chosen(broken).reasons[0].startswith("Reboot.")
    assert summary(chosen(broken, arch=["8.6"])) == (T21, "8.6", T113)
    assert choose_named(SPECS["cpu"], broken).archs == ()


def test_torch113_is_a_fallback_only_when_it_was_not_asked_for():
    specs = {T21: replace(SPECS[T21], glibc=Version("2.28")), T113: SPECS[T113]}
    fallen, asked = chosen(machine("T4", glibc="2.17"), specs), chosen(machine("T4"), torch="1.13")
    assert (fallen.env.name, fallen.fallback, fallen.rollback) == (T113, True, None)
    assert (asked.env.name, asked.fallback) == (T113, False)


@pytest.mark.parametrize(
    ("gpu", "driver", "constraints", "env"),
    [
        ("3090", "550", {"newest": True}, T210),
        ("3090", "470", {"newest": True}, T23),
        ("3090", "550", {"torch": "2.1"}, T21),
        ("3090", "550", {"torch": "2.10"}, T210),
        ("3090", "550", {"torch": ">=2.4"}, T25),
        ("3090", "550", {"torch": "<2"}, T113),
        ("3090", "550", {"torch": "<2.6", "newest": True}, T25),
        ("3090", "550", {"cuda": "12"}, T25),
        ("3090", "550", {"cuda": "11.7"}, T113),
        ("3090", "550", {"python": "3.13"}, T210),
        ("3090", "470", {"cuda": "12"}, None),
        ("H100", "550", {"torch": "1.13"}, None),
        ("H100", "550", {"cuda": "11.8"}, T23),
        ("H100", "550", {"python": "3.11"}, T25),
    ],
)
def test_constraints(gpu, driver, constraints, env):
    assert summary(chosen(machine(gpu, driver), **constraints))[0] == env


@pytest.mark.parametrize(
    ("what", "texts", "inside", "outside"),
    [
        ("torch", ["2.1", "2.1.*", "==2.1", "=2.1", "2.1.x", "torch==2.1.2", "~=2.1.0"], "2.1.2", "2.10.0"),
        ("torch", [">=2.4,<2.8", ">= 2.4 < 2.8", "2.4+", "!=2.1", ">2.2"], "2.5.1", "2.1.2"),
        ("cuda", ["11", "11.8", "118", "cu118", "CUDA 11.8", "11.8.89", "11.x", "<12"], "11.8", "12.6"),
        ("python", ["3.10", "310", "py310", "python3.10", "3.10.12", "<=3.10"], "3.10", "3.11"),
    ],
)
def test_versions_as_people_write_them(what, texts, inside, outside):
    for constraint in (parse_constraint(what, text) for text in texts):
        assert constraint.admits(Version(inside)) and not constraint.admits(Version(outside)), constraint


@pytest.mark.parametrize("text", ["", "latest", "2..1", ">=", "~=2", "2,5", "2.1;rm"])
def test_a_bad_constraint_is_refused(text):
    with pytest.raises(UserError, match="--torch"):
        parse_constraint("torch", text)


@pytest.mark.parametrize(("arch", "env"), [("5.0", T21), ("8.9+PTX", T21), ("9.0", T25), ("7.5;12.0", T210)])
def test_archs_alone_steer_the_choice(arch, env):
    assert summary(chosen(Machine(), arch=[arch]))[:2] == (env, arch)


def test_archs_for_another_machine_ignore_this_driver_and_say_so():
    here = replace(machine("T4", "470.82.01"), is_local=True, driver_sees_gpus=True)
    choice = chosen(here, arch=["12.0"])
    assert (choice.env.name, choice.gpus) == (T210, ())
    assert "will not run on that card" in choice.notes[0]


def test_archs_must_cover_a_described_gpu():
    assert summary(chosen(machine("4090"), arch=["8.0"])) == (T21, "8.0", T113)
    with pytest.raises(UserError, match=r"no cubin for A100.*Add --arch 8.0"):
        chosen(machine("A100"), arch=["8.6"])


@pytest.mark.parametrize(
    ("env", "arch", "message"),
    [
        (T113, "9.0", "torch 1.13.1 has no cubin for sm_90"),
        (T21, "3.5", "older than sm_37"),
        (T21, "8.8", "nvcc 11.8 cannot compile for sm_88"),
        (T25, "3.7", "no cubin for sm_37"),
    ],
)
def test_a_named_environment_refuses_archs_that_it_cannot_serve(env, arch, message):
    with pytest.raises(UserError, match=message):
        choose_named(SPECS[env], Machine(), parse_archs(arch))


def test_a_named_environment_refuses_an_old_driver_and_a_new_gcc():
    with pytest.raises(UserError, match=r"needs driver 525\.60\.13"):
        choose_named(SPECS[T25], machine("A100", "470.82.01"))
    with pytest.raises(UserError, match="needs gcc 11 or older"):
        choose_named(replace(SPECS[T21], gcc=Version("12")), machine("A100"))


def test_torch_113_gets_an_arch_list_that_it_accepts():
    archs = parse_archs("7.5;8.6;8.9+PTX")
    assert torch_arch_list(SPECS[T113], archs) == "7.5;8.6+PTX"
    assert torch_arch_list(SPECS[T21], archs) == "7.5;8.6;8.9+PTX"


# The rules again, in plain numbers and sharing no code with the resolver.
NVCC = {"11.8": range(35, 91), "12.6": range(50, 91), "12.9": range(50, 122), "13.0": range(75, 122)}
CARDS = [30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120, 130]


def works(spec, cards, driver, glibc):
    cubins = [arch.number for arch in spec.torch_archs]
    for card in cards:
        has_cubin = any(cubin // 10 == card // 10 and cubin <= card for cubin in cubins)
        from_ptx = spec.name == T23 and card == 90 and driver >= (520,)
        if card < 50 or card not in NVCC[str(spec.cuda)] or not (has_cubin or from_ptx):
            return False
    floor = {11: (450, 80, 2), 12: (525, 60, 13), 13: (580,)}[spec.cuda.major]
    return driver >= floor and glibc >= spec.glibc.parts[1]


@settings(derandomize=True, max_examples=600, deadline=None)
@given(
    cards=st.lists(st.sampled_from(CARDS), min_size=1, max_size=3),
    driver=st.tuples(
        st.sampled_from([440, 450, 470, 520, 525, 570, 610]), st.integers(0, 99), st.integers(0, 20)
    ),
    glibc=st.sampled_from([12, 17, 27, 28, 39]),
    torch=st.sampled_from([None, None, "1", "2", ">=2.4"]),
    newest=st.booleans(),
)
def test_no_answer_breaks_a_rule(cards, driver, glibc, torch, newest):
    gpus = tuple(Gpu("", parse_arch(str(card))) for card in cards)
    versions = Version.parse(".".join(map(str, driver))), Version.parse(f"2.{glibc}")
    choice = chosen(Machine(gpus, *versions, driver_sees_gpus=True), torch=torch, newest=newest)
    working = [name for name in NAMES if works(SPECS[name], cards, driver, glibc)]
    asked = {None: NAMES, "1": [T113], "2": [T21, T23, T25, T210, T211], ">=2.4": [T25, T210, T211]}[torch]
    order = [T211, T210, T25, T23, T21, T113] if newest else [T21, T25, T210, T211, T23, T113]

    env, _, rollback = summary(choice)
    assert env == next((name for name in order if name in working and name in asked), None)
    if env:
        assert [arch.number for arch in choice.archs if not arch.ptx] == sorted(set(cards))
        spares = [name for name in (T113, T21, T25, T210, T211, T23) if name in working and name != env]
        assert rollback == (spares[0] if spares and env != T113 else None)
