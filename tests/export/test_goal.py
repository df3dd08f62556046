"""Which toolkit and archs wheels get, what is refused, and which saved wheels fit."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base.errors import UserError
from pcdet_env.export.goal import Torch, goal_for, goal_of_versions, keeping_archs
from pcdet_env.export.labels import arch_labels, archs_in, labelled
from pcdet_env.export.wheel_folder import FORMAT, Description, describe, fitting_set
from pcdet_env.model.arch import Arch, distinct, format_archs, match_arch, parse_archs
from pcdet_env.model.machine import Gpu, Machine
from pcdet_env.model.version import Version as V

# As torch._C._cuda_getArchFlags() has them.
CU117 = "sm_37 sm_50 sm_60 sm_70 sm_75 sm_80 sm_86"
CU121 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
CU130 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"


def torch(version, cuda, flags=""):
    return Torch(V(version), cuda and V(cuda), tuple(map(match_arch, flags.split())))


def machine(arch=None, **facts):
    return Machine((Gpu("Card", Arch.parse(arch)),) if arch else (), **facts)


@pytest.mark.parametrize(
    ("installed", "gpu", "toolkit", "archs"),
    [
        (torch("1.13.1", "11.7", CU117), "8.9", "11.8", "8.9"),
        (torch("2.1.2", "12.1", CU121), "9.0", "12.1", "9.0"),
        (torch("2.1.2", "12.1", CU121), None, "12.1", "7.5;8.0+PTX"),
        (torch("2.1.2", "11.8", "sm_80 sm_89 compute_89"), "9.0", "11.8", "9.0"),
        (torch("2.7.0", "12.8", CU130), "10.3", "12.8", "10.0"),
        (torch("2.11.0", "13.0", CU130), "12.0", "13.0", "12.0"),
        (torch("2.5.1", None), "8.6", "None", ""),
    ],
)
def test_the_toolkit_is_torchs_own_and_the_archs_are_the_cards(installed, gpu, toolkit, archs):
    goal = goal_for(V("3.11"), installed, machine(gpu), ())
    assert (str(goal.toolkits[0]), format_archs(goal.archs)) == (toolkit, archs)


@pytest.mark.parametrize(
    ("held", "gpu", "archs"),
    [
        ("9.0", None, "9.0"),
        ("9.0", "8.6", "8.6;9.0"),
        ("8.0", "8.6", "8.0"),
        ("7.0", "8.6", "8.6"),
        ("", "9.0", "9.0"),
    ],
)
def test_a_rerun_keeps_the_archs_that_this_torch_can_use(held, gpu, archs):
    goal = goal_for(V("3.12"), torch("2.11.0", "13.0", CU130), machine(gpu), ())
    assert format_archs(keeping_archs(goal, parse_archs(held), machine(gpu)).archs) == archs


def test_a_newer_toolkit_is_the_last_resort():
    toolkits = goal_for(V("3.11"), torch("2.1.2", "12.1", CU121), machine("8.6"), ()).toolkits
    assert list(map(str, toolkits[:3])) == ["12.1", "12.0", "12.2"]


def test_a_cuda_release_that_is_not_known_yet_gets_an_older_one_of_its_major_version():
    toolkits = goal_for(V("3.14"), torch("2.20", "13.9", CU130), machine("9.0"), ()).toolkits
    assert list(toolkits) == sorted(toolkits, reverse=True) and {each.major for each in toolkits} == {13}


@pytest.mark.parametrize(
    ("python", "installed", "where", "words"),
    [
        ("3.9", torch("2.1", "12.1"), machine(), "Python 3.9 is not supported. Take one from 3.10 to 3.14"),
        ("3.15", torch("2.14", "13.0"), machine(), "Python 3.15 is not supported"),
        ("3.10", torch("1.12.1", "11.6"), machine(), "too old. Take 1.13"),
        ("3.10", torch("1.13.1", "11.6"), machine(), "Take a torch for CUDA 11.7 to 13.x"),
        ("3.12", torch("2.20", "14.0"), machine(), "Take a torch for CUDA 11.7 to 13.x"),
        (
            "3.10",
            torch("2.1.2", "12.1", CU121),
            machine("12.0"),
            r"no code for Card \(sm_120\). Take torch 2.1\d",
        ),
        (
            "3.12",
            torch("2.11.0", "13.0", CU130),
            machine("7.0"),
            "no code for .* Take torch 2.10.0 for CUDA 12.9",
        ),
        (
            "3.11",
            torch("2.5.1", "12.6", "sm_90 compute_90"),
            machine("12.0"),
            "12.6.* cannot compile for Card",
        ),
        ("3.12", torch("2.11.0", "13.0", CU130), machine("8.6", driver=V("550.54")), "needs driver 580"),
        ("3.12", torch("2.11.0", None), machine(platform="linux-aarch64"), "not linux-aarch64"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_reason(python, installed, where, words):
    with pytest.raises(UserError, match=words):
        goal_for(V(python), installed, where, ())


@pytest.mark.parametrize(
    ("versions", "meant"),
    [
        ((None, "2.11", None), "Python 3.12, torch 2.11 for CUDA 13.0, archs 9.0"),
        (("311", "2.4.1+cu121", None), "Python 3.11, torch 2.4.1 for CUDA 12.1, archs 9.0"),
        (("3.12.4", None, "cu128"), "Python 3.12, torch for CUDA 12.8, archs 9.0"),
        (("3.14", None, " None"), "Python 3.14, torch for the CPU"),
    ],
)
def test_versions_as_people_write_them(versions, meant):
    assert str(goal_of_versions(*versions, machine("9.0"), ())) == meant


@pytest.mark.parametrize("versions", [("3.12", None, None), ("3.12", None, "12"), (None, ">=2.4", "12.1")])
def test_versions_that_leave_the_choice_open_are_refused(versions):
    with pytest.raises(UserError, match=r"--cuda|--torch"):
        goal_of_versions(*versions, machine("9.0"), ())


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.builds(Arch, st.integers(3, 12), st.integers(0, 9), st.booleans())).map(distinct))
def test_a_wheels_version_gives_back_its_archs(archs):
    assert archs_in(labelled("2.3.8", ["cu130", *arch_labels(archs), "012345678901"])) == archs


SAVED = Description(FORMAT, V("3.12"), V("12.6"), parse_archs("8.0"), V("2.28"), {})


@pytest.mark.parametrize(
    ("saved", "where", "words"),
    [
        (replace(SAVED, python=V("3.11")), machine("8.6"), "are for Python 3.11, not 3.12"),
        (
            replace(SAVED, cuda=V("13.0")),
            machine("8.6"),
            "are for CUDA 13, and this is torch 2.7 for CUDA 12.8",
        ),
        (replace(SAVED, cuda=None, archs=()), machine("8.6"), "are for the CPU only"),
        (SAVED, machine("9.0"), r"none for Card \(sm_90\).*wheels DIR --python 3.12 --cuda 12.8 --arch 9.0`"),
        (SAVED, machine("8.6", glibc=V("2.17")), "need glibc 2.28, not 2.17.*--glibc 2.17"),
    ],
)
def test_saved_wheels_that_do_not_fit_say_why(tmp_path, saved, where, words):
    describe(tmp_path, saved, [])
    with pytest.raises(UserError, match=words):
        fitting_set(tmp_path, goal_for(V("3.12"), torch("2.7", "12.8"), where, ()), where)


@pytest.mark.parametrize("where", [machine("8.6"), machine()])
def test_of_several_saved_sets_the_nearest_cuda_that_is_not_newer_is_taken(tmp_path, where):
    for cuda in ("11.8", "12.1", "12.6", "12.9", "13.0"):
        describe(tmp_path, replace(SAVED, cuda=V(cuda)), [])
    goal = goal_for(V("3.12"), torch("2.7", "12.8"), where, ())
    assert fitting_set(tmp_path, goal, where).cuda == V("12.6")
