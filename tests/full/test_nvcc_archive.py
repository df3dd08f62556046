"""The nvcc recipe's script on NVIDIA's layout, made here from the installed compiler."""

import os
import subprocess
import tarfile

import pytest

from pcdet_env.base import project
from pcdet_env.base.children import Children
from pcdet_env.store.cache import Cache
from pcdet_env.store.sources import fetch_sources

PARTS = "__nvcc_device_query bin2c crt cudafe++ fatbinary nvcc nvlink ptxas"


@pytest.mark.full
def test_the_vendors_layout_gives_a_working_compiler(prefix_of, tmp_path):
    installed, recipe = prefix_of("torch21-cu118"), project.root() / "recipes/cuda-nvcc"
    for wheel in fetch_sources(Cache.open(), recipe, Children()).glob("nvidia_cuda_*.whl"):
        (tmp_path / wheel.name).symlink_to(wheel)
    with tarfile.open(tmp_path / "compiler", "w") as archive:
        for part in ("nvvm", *(f"bin/{name}" for name in PARTS.split())):
            archive.add(installed / part, f"cuda_nvcc-archive/{part}")
    env = {"PATH": f"{installed}/bin:{os.defpath}", "PREFIX": f"{tmp_path}/new", "RECIPE_DIR": str(recipe)}
    subprocess.run(["bash", recipe / "build.sh"], env=env, cwd=tmp_path, check=True)
    (tmp_path / "a.cu").write_text("__global__ void sine(float *x) { *x = sinf(*x); }")
    subprocess.run(["new/bin/nvcc", "--ptx", "a.cu"], env=env, cwd=tmp_path, check=True)
    assert "release 11.8" in (tmp_path / "a.ptx").read_text()
