"""The search, against the real channel."""

import json
import shutil
import subprocess
import sys

import pytest

from pcdet_env.base import project
from pcdet_env.lock.lockfile import read_lock
from pcdet_env.lock.offers import torch_archs
from pcdet_env.model.arch import Arch
from pcdet_env.model.spec import read_spec


@pytest.fixture
def workspace(tmp_path):
    for folder in ("envs", "recipes", "resolver"):
        shutil.copytree(project.root() / folder, tmp_path / folder)
    shutil.copy(project.root() / "pixi.toml", tmp_path)
    return tmp_path


def run(workspace, *arguments):
    command = [sys.executable, "-I", workspace / "resolver", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def resolve(workspace, *arguments):
    result = run(workspace, "resolve", "--json", "--glibc", "2.35", *arguments)
    return json.loads(result.stdout), "Searching" in result.stderr


def test_a_new_set_is_locked_once_and_can_be_entered(workspace):
    constraint = ("--gpu", "H100", "--torch", "2.3", "--cuda", "12.4")
    answer, searched = resolve(workspace, *constraint)
    assert searched
    assert [answer[key] for key in ("env", "torch", "cuda", "gcc")] == [
        "torch23-cu124",
        "2.3.1",
        "12.4",
        "12",
    ]
    assert Arch(9, 0, ptx=True) in read_spec(workspace / "envs/torch23-cu124.yaml").torch_archs
    locked = {each.name: each.version for each in read_lock(workspace / "envs/torch23-cu124.lock").packages}
    assert locked["cuda-nvcc"].startswith("12.4.") and locked["torchvision"].startswith("0.18.")
    assert 'torch23-cu124 = ["locked"]' in (workspace / "pixi.toml").read_text()
    assert run(workspace, "lock", "--check", "torch23-cu124").returncode == 0

    again, searched = resolve(workspace, *constraint)
    assert (again["env"], searched) == ("torch23-cu124", False)


@pytest.mark.parametrize(
    ("constraint", "searches", "reason"),
    [
        ("--gpu 5090 --torch 2.3.1", True, "torch 2.3.1 has no cubin for sm_120"),
        ("--gpu T4 --torch 2.29", True, "no such set that fits. It has torch"),
        ("--gpu T4 --python 3.8", False, "python >=3.10"),
        ("--gpu T4 --driver 470 --cuda 12", False, "install driver 525.60.13"),
        ("--gpu H100 --torch 1.13", False, "no cubin for sm_90"),
    ],
)
def test_constraints_that_cannot_be_met_change_nothing(workspace, constraint, searches, reason):
    before = sorted((workspace / "envs").iterdir())
    answer, searched = resolve(workspace, *constraint.split())
    assert (answer["env"], searched) == (None, searches)
    assert reason in " ".join(answer["reasons"])
    assert sorted((workspace / "envs").iterdir()) == before


@pytest.mark.parametrize("name", ["torch21-cu118", "torch23-cu118", "torch25-cu126", "torch210-cu129"])
@pytest.mark.full
def test_recorded_archs_are_those_of_the_locked_package(name):
    path = project.envs_folder() / f"{name}.yaml"
    torch = next(each for each in read_lock(path.with_suffix(".lock")).packages if each.name == "pytorch")
    assert torch_archs(torch) == read_spec(path).torch_archs
