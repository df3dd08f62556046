import os
import subprocess

import pytest

from pcdet_env.base import project


@pytest.mark.full
def test_conda_build_builds_an_exported_recipe(tmp_path):
    root, inputs = project.root(), tmp_path / "inputs"
    subprocess.run(
        [root / "bin/pcdet-env", "build-recipe", "cpu", "sharedarray", "--export", inputs], check=True
    )
    command = [
        os.environ.get("PIXI_EXE", root / "bin/pixi"),
        "exec",
        "--spec",
        "conda-build",
        "conda",
        "build",
    ]
    command += [
        root / "recipes/sharedarray",
        "-m",
        inputs / "variant.yaml",
        "--output-folder",
        tmp_path / "out",
    ]
    subprocess.run(
        [*command, "-c", (inputs / "local").as_uri(), "-c", (inputs / "conda-forge").as_uri()], check=True
    )
    assert len(list(tmp_path.glob("out/linux-64/sharedarray-*.conda"))) == 1
