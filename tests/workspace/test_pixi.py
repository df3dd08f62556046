"""Entering environments and running tasks through the real pixi."""

import json
import os
import re
import shutil
from pathlib import Path

import pexpect
import pytest

from pcdet_env.base import project

DEFAULT, FALLBACK = "torch21-cu118", "torch113"
PIXI = os.environ.get("PIXI_EXE", str(project.root() / "bin" / "pixi"))
SHOW = "import json, os; print(json.dumps(dict(os.environ)))"


@pytest.fixture(scope="module")
def clone(original, tmp_path_factory):
    clone = original.copy(tmp_path_factory.mktemp("pixi") / "my clone 克隆")
    clone.call([PIXI, "run", "build-all", DEFAULT, "--gpu", "RTX 3090"], cwd=clone.root / "recipes")
    yield clone
    shutil.rmtree(clone.root)


def in_shell(clone, name, line, cwd):
    """Types a line into `pixi shell`, which needs a terminal and drops what comes before its prompt."""
    env = clone.env | {"SHELL": "/bin/bash"}
    wide = (24, 1000)  # a dumb terminal shows only the end of a prompt that does not fit
    with pexpect.spawn(
        PIXI, ["shell", "-e", name], env=env, cwd=cwd, encoding="utf-8", timeout=120, dimensions=wide
    ) as shell:
        shell.expect_exact(f"(pcdet-env:{name})")
        shell.sendline(f"{line}; exit")
        return shell.read()


def test_a_wrong_shell_does_not_reach_the_environment(clone, tmp_path):
    driver, toolkit = tmp_path / "driver", tmp_path / "toolkit"
    for library in (driver / "libcuda.so.1", toolkit / "libcudart.so.12", toolkit / "stubs/libcuda.so.1"):
        library.parent.mkdir(exist_ok=True)
        library.touch()
    (toolkit / "json.py").write_text("raise SystemExit('shadowed')")
    wrong = {"CUDA_HOME": toolkit, "PYTHONPATH": toolkit, "PYTHONHOME": toolkit, "CC": "false"}
    wrong["LD_LIBRARY_PATH"] = f"{toolkit}:{driver}:{toolkit}/stubs:"
    clone.call([PIXI, "run", "status"], **wrong)
    notes, shown = clone.call([PIXI, "run", "-q", "-e", DEFAULT, "python", "-c", SHOW], **wrong).splitlines()
    assert re.findall(r"(\w+) lost (\S+),", notes) == [
        ("LD_LIBRARY_PATH", str(toolkit)),
        ("LD_LIBRARY_PATH", f"{toolkit}/stubs"),
        ("PYTHONPATH", str(toolkit)),
    ]
    found = json.loads(shown)
    prefix = str(clone.prefix())
    assert found["CUDA_HOME"] == found["CONDA_PREFIX"] == prefix
    assert all(found[name].startswith(prefix) for name in ("CC", "CXX", "TORCH_EXTENSIONS_DIR", "PATH"))
    assert found["LD_LIBRARY_PATH"] == str(driver)
    assert int(found["MAX_JOBS"]) >= 1


def test_tasks_work_inside_a_shell_and_in_the_callers_folder(clone):
    folder = clone.root / "a folder"
    folder.mkdir()
    line = """python -c 'import answer; print(answer.VALUE * 2, "ok")'; """
    line += f"'{PIXI}' run pack {DEFAULT} -o '$a b.tar'"
    output = in_shell(clone, DEFAULT, line, cwd=folder)
    assert "84 ok" in output and "last good build" not in output
    assert (folder / "$a b.tar").exists()


@pytest.mark.parametrize("program", ["python", "pip", "gcc", "nvcc"])
def test_an_unbuilt_environment_refuses_without_printing_secrets(clone, program):
    output = clone.call([PIXI, "run", "-q", "-e", FALLBACK, program, "--version"], status=1, SECRET="hush")
    assert f"pixi run build-all {FALLBACK}" in output and "hush" not in output


def test_the_last_good_build_opens_with_a_notice_after_a_change(clone):
    clone.change_answer(43)
    script = "import answer; print(answer.VALUE)"
    lines = clone.call([PIXI, "run", "-q", "-e", DEFAULT, "python", "-c", script]).splitlines()
    clone.change_answer(42)
    assert len(lines) == 2 and "last good build" in lines[0] and lines[1] == "42"


def test_one_environment_inside_another_leaves_the_first(original):
    other = original.root / ".pcdet-env" / FALLBACK / "env.sh"
    path = original.shell(f'source "{other}"; echo "$PATH $-"')
    assert path.startswith(str(original.prefix(FALLBACK))) and str(original.prefix(DEFAULT)) not in path
    assert {"e", "u"} <= set(path.split()[-1])


def test_the_launcher_passes_over_a_pixi_that_is_too_old(clone, tmp_path):
    (tmp_path / "pixi").write_text("#!/bin/sh\necho pixi 0.9.1\n")
    (tmp_path / "pixi").chmod(0o755)
    path = f"{tmp_path}:{Path(PIXI).parent}:{clone.env['PATH']}"
    assert clone.call(["bin/pixi", "--version"], PATH=path) == clone.call([PIXI, "--version"])
