"""Specs that users copy, write or break."""

import shutil

import pytest

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.choice.choose import choose_named
from pcdet_env.choice.faulty import choose_despite_faults
from pcdet_env.choice.ours import DEFAULT, FALLBACK, OURS
from pcdet_env.cli._machine_options import constraints_from
from pcdet_env.machine.describe import describe
from pcdet_env.model.spec import Specs, read_spec

T23, T25, T210 = "torch23-cu118", "torch25-cu126", "torch210-cu129"


@pytest.fixture
def envs(tmp_path):
    for name in OURS:
        shutil.copy(project.envs_folder() / f"{name}.yaml", tmp_path)
    return tmp_path


def copy(envs, original, name, *edits):
    text = (envs / f"{original}.yaml").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (envs / f"{name}.yaml").write_text(text)
    return envs / f"{name}.yaml"


def chosen(envs, gpu, **constraints):
    machine = describe([gpu], "575", "2.35")
    return choose_despite_faults(machine, Specs(envs), constraints_from(None, **constraints))


def names(choice):
    return choice.env and choice.env.name, choice.rollback and choice.rollback.name


def test_the_summaries_agree_with_the_specs(envs):
    for name, spec in Specs(envs).items():
        assert OURS[name] == tuple(map(str, (spec.torch, spec.cuda, spec.python, spec.torch_archs[-1].cubin)))


@pytest.mark.parametrize("gpu", ["V100", "H100", "RTX 5090"])
@pytest.mark.parametrize("constraints", [{}, {"newest": True}, {"cuda": "12"}, {"torch": ">=2.2"}])
def test_more_specs_change_no_answer(envs, gpu, constraints):
    before = names(chosen(envs, gpu, **constraints))
    for name in OURS:
        copy(envs, name, f"a-{name}")
    copy(envs, T25, "torch23-cu126", ("2.5.1", "2.3.1"))
    copy(envs, T210, "torch214-cu129", ("2.10.0", "2.14.0"))
    assert names(chosen(envs, gpu, **constraints)) == before


def test_a_spec_of_the_users_is_chosen_by_its_versions(envs):
    copy(envs, T25, "mine", ("2.5.1", "2.3.1"))
    assert names(chosen(envs, "H100", torch="2.3")) == ("mine", T25)
    assert any(reason.startswith("mine: a spec of your own") for reason in chosen(envs, "H100").reasons)


def test_a_renamed_copy_of_the_last_resort_still_fits(envs):
    choice = choose_named(read_spec(copy(envs, T23, "mine")), describe(["H100"], "520", "2.17"))
    assert "compiles its PTX" in choice.notes[0]


@pytest.mark.parametrize("edit", [('"12.6"', '"12.7"'), ('"2.5.1"', '"2.5.*"'), ("recipes: [", "recipes: ")])
@pytest.mark.parametrize("name", ["mine", T25])
def test_a_faulty_spec_that_is_not_needed_stops_nothing(envs, name, edit):
    copy(envs, T25, name, edit)
    choice = chosen(envs, "A100", python="3.10")
    assert names(choice) == (DEFAULT, FALLBACK) and not choice.notes
    assert f"{name}.yaml" in choice.reasons[-1]


@pytest.mark.parametrize(("name", "needs_it", "does_not"), [(DEFAULT, "A100", "H100"), (T25, "H100", "A100")])
def test_a_faulty_spec_that_is_needed_stops_the_choice(envs, name, needs_it, does_not):
    before = names(chosen(envs, does_not))
    (envs / f"{name}.yaml").write_text("torch: [")
    with pytest.raises(UserError, match=rf"{name}\.yaml.*not valid YAML"):
        chosen(envs, needs_it)
    assert names(chosen(envs, does_not)) == before


def test_a_missing_spec_is_never_passed_over_in_silence(envs):
    (envs / f"{DEFAULT}.yaml").unlink()
    (envs / f"{T25}.yaml").unlink()
    with pytest.raises(UserError, match=rf"{DEFAULT}\.yaml is missing"):
        chosen(envs, "A100")
    choice = chosen(envs, "H100")
    assert choice.env.name == T210 and f"{T25}.yaml is missing" in choice.notes[0]


def test_a_faulty_rollback_is_not_replaced_by_another(envs):
    (envs / f"{FALLBACK}.yaml").write_text("")
    choice = chosen(envs, "A100")
    assert names(choice) == (DEFAULT, None) and f"{FALLBACK}.yaml" in choice.notes[0]


@pytest.mark.parametrize(
    "edit",
    [
        ("\n", "\r\n"),
        ("# The default", "\ufeff# The default"),
        ('"', ""),
        ('torch: "2.1.2"', "torch: 2.1.2+cu118"),
        ('cuda: "11.8"', "cuda: cu118"),
        ('cuda: "11.8"', "cuda: 11.8.0\ntorch_cuda:\ntoolchain_from: null"),
        (
            '["3.5", "5.0", "6.0", "6.1", "7.0", "7.5", "8.0", "8.6", "8.9+PTX"]',
            "3.5;5.0;6.0;6.1;7.0;7.5;8.0;8.6;8.9+PTX",
        ),
        ('"3.5", "5.0"', "sm_50, sm_35"),
    ],
)
def test_a_spec_as_people_write_it(envs, edit):
    clean = read_spec(envs / f"{DEFAULT}.yaml")
    assert read_spec(copy(envs, DEFAULT, DEFAULT, edit)) == clean


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (('torch: "2.1.2"', 'torch: ">=2.1"'), "not an exact version"),
        (("packages:", "packages: [pandas]\npackages:"), "duplicate key"),
        (("packages:", "package:"), "unknown key `package`"),
        (('"3.5"', "ampere"), "'ampere' is not an arch"),
        (("  - ", "\t- "), "tabs"),
        (('gcc: "11"', "gcc:"), "gcc"),
        (("cudnn: 5.0", "cudnn:\n    a: 5.0"), "library_archs"),
    ],
)
def test_an_unclear_spec_is_refused_with_the_cause(envs, edit, words):
    with pytest.raises(UserError, match=rf"mine\.yaml.*{words}"):
        read_spec(copy(envs, DEFAULT, "mine", edit))


def test_a_spec_with_the_other_suffix_is_pointed_out(envs):
    (envs / "mine.yml").touch()
    with pytest.raises(UserError, match=r"Rename .*mine\.yml"):
        Specs(envs).named("mine")
