"""doctor's own machinery, on small environments that hold no real torch."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from pcdet_env.doctor import surroundings
from pcdet_env.doctor.finding import Status
from pcdet_env.machine.report import from_report


def test_a_missing_torch_is_a_fault_with_a_fix(doctor, overlay):
    verdict = doctor("--python", overlay().folder)
    assert verdict.done.returncode == 1
    assert verdict.faults == [("torch", None), ("spconv", None)]
    assert all(line["fix"] for line in verdict.report["checks"] if line["status"] in ("fault", "warning"))
    assert from_report(verdict.report).glibc


@pytest.mark.parametrize(
    ("code", "kind", "words"),
    [
        ("import ctypes; ctypes.string_at(0)", None, "Segmentation fault"),
        ("import os; os._exit(3)", None, "exit code 3"),
        ("import os, signal; os.kill(os.getpid(), signal.SIGFPE)", None, "Floating point"),
        ("print('{'); raise SystemExit('bye')", None, "bye"),
        ("import ctypes; ctypes.CDLL('libcudart.so.7.5')", "cuda-runtime-lib-mismatch", "libcudart.so.7.5"),
    ],
)
def test_survives_a_torch_that_dies(doctor, overlay, code, kind, words):
    env = overlay()
    env.add("torch/__init__.py", code)
    line = doctor("--python", env.python).line("torch")
    assert (line["status"], line["id"]) == ("fault", kind)
    assert words in line["detail"]


def test_a_hang_is_ended_with_its_children(doctor, overlay, tmp_path):
    env = overlay()
    record = tmp_path / "pid"
    code = f"import subprocess; child = subprocess.Popen(['sleep', '600']); open({str(record)!r}, 'w')"
    env.add("torch/__init__.py", f"{code}.write(str(child.pid)); child.wait()")
    assert "no answer in 4 s" in doctor("--python", env.python, "--timeout", "4").line("torch")["detail"]
    pid = int(record.read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_examines_the_callers_python_and_not_the_tools(doctor, overlay):
    env = overlay()
    path = os.pathsep.join([f"{sys.prefix}/bin", str(env.python.parent), os.defpath])
    verdict = doctor(PATH=path, CONDA_PREFIX=sys.prefix, PIXI_ENVIRONMENT_NAME="default")
    assert verdict.report["python"] == str(env.python)


def test_an_unbuilt_environment_gets_the_command_that_builds_it(doctor):
    unbuilt = Path(__file__).parents[2] / "envs" / "unbuilt"
    done = doctor(PATH=f"{unbuilt}:{os.defpath}", PIXI_ENVIRONMENT_NAME="torch113").done
    assert done.returncode == 1
    assert "pixi run build-all torch113" in done.stderr


def test_shadows_are_found_without_running_them(doctor, overlay, tmp_path):
    env = overlay()
    env.add("cumm/__init__.py")
    env.add("numba/__init__.py")
    for name in ("cumm/__init__.py", "json.py", "numba/notes.txt"):
        (tmp_path / "here" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "here" / name).write_text("open('ran', 'w')")
    verdict = doctor("--python", env.python)
    assert verdict.faults.count(("shadowing", "package-shadowed")) == 1
    assert "here/cumm/__init__.py hides" in verdict.line("shadowing")["detail"]
    assert not (tmp_path / "here" / "ran").exists()


def test_a_cumm_outside_spconvs_range(doctor, overlay):
    env = overlay()
    env.add("spconv/__init__.py", "raise ImportError('no')")
    env.register("spconv-cu118", "2.3.6", "cumm-cu118 (<0.5.0,>=0.4.5)")
    env.register("cumm-cu118", "0.7.11")
    assert ("spconv", "spconv-cumm-mismatch") in doctor("--python", env.python).faults


def test_reports_hold_no_secrets(doctor, overlay, tmp_path):
    env = overlay()
    env.add("torch/__init__.py", "import os; raise OSError(os.environ['HF_TOKEN'], os.environ['INDEX'])")
    secrets = {
        "HF_TOKEN": "hunter2-a",
        "INDEX": "https://me:hunter2-b@example.org/t/hunter2-c/x?sig=hunter2-d",
        "UNRELATED": "hunter2-e",
        "CXXFLAGS": "-DURL=https://hunter2-f@example.org",
    }
    printed = doctor("--python", env.python, "--save", "saved.json", **secrets).done.stdout
    assert "example.org" in printed
    assert "hunter2" not in printed + (tmp_path / "here" / "saved.json").read_text()


def test_diff_shows_what_changed_and_only_that(doctor, overlay):
    env = overlay()
    env.register("easydict", "1.9")
    doctor("--python", env.python, "--save", "before.json")
    assert doctor("--python", env.python, "--diff", "before.json").report["changes"] == []
    shutil.rmtree(env.site / "easydict-1.9.dist-info")
    env.register("easydict", "1.13")
    text = doctor("--python", env.python, "--diff", "before.json", as_json=False, CUDA_HOME="/x").done.stdout
    assert text.partition("saved report:\n")[2].splitlines()[:-1] == [
        "  package easydict: 1.9 -> 1.13",
        "  variable CUDA_HOME: (absent) -> /x",
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--python", "absent"], "is not a Python"),
        (["--python", "."], "is not a Python"),
        (["--python", "true"], "does not start as Python"),
        (["--diff", "absent"], "Cannot read"),
        (["--diff", "list.json"], "is not a report"),
        (["--diff", "newer.json"], "has format 99"),
        (["--save", "absent/a.json"], "Cannot save"),
    ],
)
def test_bad_arguments_get_a_clear_error(doctor, tmp_path, arguments, words):
    (tmp_path / "here" / "list.json").write_text("[]")
    (tmp_path / "here" / "newer.json").write_text(json.dumps({"format": 99}))
    done = doctor(*arguments).done
    assert done.returncode == 1
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("added", "status"),
    [
        ('[feature.tools.dependencies]\nopen3d = "*"', Status.OK),
        ('[dependencies]\nhtop = "*"', Status.OK),
        ('[dependencies]\nopen3d = "*"', Status.FAULT),
        ('[feature.locked.pypi-dependencies]\nopen3d = "*"', Status.FAULT),
        ('[feature.locked.target.linux-64.dependencies]\nopen3d = "*"', Status.FAULT),
        ('[environments.cpu.dependencies]\nopen3d = "*"', Status.FAULT),
    ],
)
def test_packages_that_pixi_add_put_out_of_reach(tmp_path, added, status):
    (tmp_path / "pixi.toml").write_text(f'[environments.cpu]\nfeatures = ["locked"]\n{added}\n')
    (tmp_path / ".pixi/envs/cpu/bin").mkdir(parents=True)
    (tmp_path / ".pixi/envs/cpu/bin/htop").touch()
    case = SimpleNamespace(installation=SimpleNamespace(prefixes=[tmp_path / "prefix"]))
    (finding,) = surroundings.pixi_additions(case, tmp_path, "cpu")
    assert finding.status is status
    assert ("open3d" in finding.detail) == (status is Status.FAULT)


def test_a_stand_in_that_holds_no_files_is_no_second_variant(doctor, overlay):
    env = overlay()
    env.add("spconv/__init__.py")
    for name in ("spconv", "spconv-cu118"):
        env.register(name, "2.3.8")
    record = "spconv_cu118-2.3.8.dist-info/RECORD"
    env.add(record, f"{record},,\n")
    assert doctor("--python", env.python).line("spconv")["status"] == "ok"
    env.add(record, f"{record},,\nspconv/__init__.py,,\n")
    assert doctor("--python", env.python).line("spconv")["id"] == "spconv-wrong-variant"


def test_the_cure_for_an_overwritten_locked_package_is_build_all(doctor, overlay, prefix_of):
    env = overlay()
    shutil.copytree(prefix_of("cpu") / "etc/pcdet-env", env.folder / "etc/pcdet-env")
    for name in ("spconv", "spconv-cu118"):
        env.register(name, "2.3.8")
    verdict = doctor("--python", env.python)
    assert verdict.line("locked packages")["status"] == "warning"
    fix = verdict.line("spconv")["fix"]
    assert "build-all cpu`" in fix and "ninstall" not in fix
