"""The two default environments, entered through pixi from a wrong shell."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from pcdet_env.base import project
from pcdet_env.base.files import sha256_of
from pcdet_env.model.binaries import device_code
from pcdet_env.workspace.record import read_record

pytestmark = pytest.mark.full
HERE = Path(__file__).parent
NAMES = ["torch21-cu118", "torch113"]


@pytest.fixture(params=NAMES)
def name(request):
    return request.param


@pytest.fixture
def pixi_run(name, tmp_path):
    (tmp_path / "wrong").mkdir()
    for file in ("torch.py", "libcudart.so.11.0", "libstdc++.so.6"):
        (tmp_path / "wrong" / file).write_text("not what it seems")
    wrong = dict.fromkeys(["CUDA_HOME", "PYTHONPATH"], str(tmp_path / "wrong"))
    wrong["LD_LIBRARY_PATH"] = f"{tmp_path / 'wrong'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    pixi = [
        os.environ.get("PIXI_EXE", project.root() / "bin/pixi"),
        "run",
        "-m",
        project.root() / "pixi.toml",
    ]

    def pixi_run(*command):
        result = subprocess.run(
            [*pixi, "-e", name, *command],
            env=os.environ | wrong,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return pixi_run


@pytest.mark.parametrize("package", ["cumm", "spconv", "pcdet-ops"])
def test_both_hold_the_same_files(prefix_of, package):
    def libraries(prefix):
        (record,) = prefix.glob(f"conda-meta/{package}-[0-9]*.json")
        listed = json.loads(record.read_text())
        return listed["sha256"], {file: sha256_of(prefix / file) for file in listed["files"] if ".so" in file}

    default, rollback = (libraries(prefix_of(name)) for name in NAMES)
    assert default == rollback and default[1]


def test_a_voxelised_sweep_convolves_as_conv3d_does(pixi_run):
    assert "voxels" in pixi_run("python", HERE / "sweep_against_dense.py")


def test_a_users_cuda_extension_builds_and_loads(name, pixi_run, prefix_of, tmp_path):
    shutil.copytree(HERE / "extension", tmp_path / "extension")
    pixi_run("pip", "install", "--no-build-isolation", "--no-index", "--target", "built", "./extension")
    (tmp_path / "built" / "use.py").write_text(
        "import torch, tripler\n"
        "values = torch.tensor([1.0, 2.0], device='cuda' if torch.cuda.is_available() else 'cpu')\n"
        "print(tripler.triple(values).tolist(), tripler.describe(values.cpu()))\n"
    )
    assert pixi_run("python", "built/use.py").strip() == "[3.0, 6.0] CPUFloatType"
    (library,) = tmp_path.glob("built/tripler*.so")
    majors = {arch.major for arch in read_record(prefix_of(name)).archs}
    assert {arch.major for arch in device_code(library).cubins} == majors
