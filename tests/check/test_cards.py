"""Which cards of a shared server are used. The driver is a stand-in, and the work an import."""

import sys

import pytest

from pcdet_env.check.cards import cards_in, run_on_free_cards

WORK = """
import os
card = os.environ["CUDA_VISIBLE_DEVICES"]
print(card, file=open("used", "a"), flush=True)
if error := os.environ.get(f"ERROR_{card}"):
    raise RuntimeError(error)
"""
EXCLUSIVE = "CUDA error: CUDA-capable device(s) is/are busy or unavailable"


@pytest.fixture
def run(prober_for, tmp_path):
    def run(cards, **variables):
        (tmp_path / "work.py").write_text(WORK)
        (tmp_path / "used").touch()
        prober = prober_for(sys.executable, cards, **variables)
        found = cards_in(prober.run(["cards"])["cards"], prober.variables)
        runs = list(run_on_free_cards(prober, found, ["imports"], modules=["work"]))
        return runs, (tmp_path / "used").read_text().split()

    return run


def test_only_the_emptiest_card_of_each_arch_is_used(run):
    runs, used = run("8 0 80 1; 8 0 80 60; 7 0 16 15; 8 0 80 79; 7 0 16 12;")
    assert used == ["2", "3"]
    assert all(each.outcomes["imports"].passed for each in runs)


def test_a_jobs_own_selection_is_kept(run):
    assert run("8 0 80 1; 8 0 80 79;", CUDA_VISIBLE_DEVICES="GPU-5e1f, GPU-77ab")[1] == ["GPU-77ab"]


def test_a_card_whose_memory_is_unknown_is_tried(run):
    assert run("8 0 0 0;")[1] == ["0"]


@pytest.mark.parametrize(("card", "words"), [("9 0 80 30;", "50.0 of its 80.0"), ("5 0 1.5 0.9;", "0.6 of")])
def test_a_busy_card_is_not_touched(run, card, words):
    (only,), used = run(card)
    assert not used and words in only.unavailable


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (EXCLUSIVE, "exclusive"),
        ("CUDA error: all CUDA-capable devices are busy or unavailable", "exclusive"),
        ("CUDA out of memory. Tried to allocate 2.00 MiB", "full"),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "full"),
    ],
)
def test_a_card_that_refuses_is_no_failure(run, error, words):
    (only,), _ = run("8 0 80 80;", ERROR_0=error)
    assert words in only.unavailable and not only.outcomes


def test_the_next_card_takes_the_place_of_one_that_refuses(run):
    (only,), used = run("8 0 80 80; 8 0 80 70; 8 0 80 60;", ERROR_0=EXCLUSIVE)
    assert used == ["0", "1"] and only.outcomes["imports"].passed


def test_any_other_error_is_the_environments(run):
    (only,), used = run("8 0 80 80; 8 0 80 70;", ERROR_0="no kernel image is available")
    assert used == ["0"] and "no kernel image" in only.outcomes["imports"].error
