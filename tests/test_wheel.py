"""The project as an installed wheel, away from any workspace."""

import json
import os
import subprocess
import sys

import pytest

from pcdet_env.base import project


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--no-compile", "--target", folder / "site", project.root()], check=True)

    def run(*arguments, variables=None, **options):
        command = [sys.executable, folder / "site/bin/pcdet-env", *arguments]
        env = {**(variables or {}), "PYTHONPATH": str(folder / "site"), "PATH": "/usr/bin:/bin"}
        return subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True, **options)

    return run


def test_reading_commands_need_no_workspace(installed, tmp_path):
    assert json.loads(installed("resolve", "--gpu", "RTX 3090", "--json").stdout)["env"] == "torch21-cu118"
    log = "fatal error: THC/THC.h: No such file or directory"
    assert json.loads(installed("explain", "--json", input=log).stdout)["causes"][0]["id"] == "thc-removed"
    (tmp_path / "op.cpp").write_text("AT_CHECK(true);\n")
    assert "+TORCH_CHECK" in installed("migrate", tmp_path).stdout
    assert "torch" in installed("doctor", "--python", sys.executable).stdout
    assert "pcdet-env init" in installed("build-all").stderr


def test_install_fetches_its_own_tools_and_shares_the_clones_builds(installed, cpu_python, tmp_path):
    subprocess.run(
        [cpu_python, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "env"], check=True
    )
    variables = os.environ | {"PCDET_ENV_HOME": str(tmp_path / "home")}
    done = installed("install", "--dry-run", "--python", tmp_path / "env", variables=variables)
    assert "spconv 2.3.8+pcdet.cpu." in done.stdout and "Build" not in done.stdout, done.stderr
    assert len(list(tmp_path.glob("home/tools/*/bin/rattler-build"))) == 1


def test_init_writes_the_same_inputs_as_a_clone(installed, tmp_path):
    from pcdet_env.model.spec import Specs
    from pcdet_env.workspace.record import list_inputs

    assert installed("init", tmp_path / "new").returncode == 0
    for spec in Specs(project.envs_folder()).values():
        assert list_inputs(tmp_path / "new", spec) == list_inputs(project.root(), spec)
    assert subprocess.run(tmp_path / "new/envs/unbuilt/nvcc", capture_output=True).returncode == 1
    assert "not an empty folder" in installed("init", tmp_path / "new").stderr
