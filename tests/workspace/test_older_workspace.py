"""What release 0.1.0 built, with its own code, goes on working after a pull."""

import io
import shutil
import subprocess
import tarfile

import pytest

from pcdet_env.base import project

DEFAULT, FALLBACK = "torch21-cu118", "torch113"
RELEASE = "c63ee83"
PULLED = ["resolver", "envs/env.sh", "envs/activate.sh"]


def test_it_opens_rebuilds_and_rolls_back_with_its_checkout_and_pip_installs(clone, tmp_path):
    archive = subprocess.run(["git", "-C", project.root(), "archive", RELEASE, *PULLED], capture_output=True)
    if archive.returncode:
        pytest.skip("this copy has no git history")
    clone.env["PCDET_ENV_HOME"] = str(tmp_path / "home")
    newest = shutil.copytree(clone.root, tmp_path / "newest")
    shutil.rmtree(clone.root / "resolver")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(clone.root, filter="data")
    checkout = shutil.copytree(project.root() / "tests/checkout/lookalike", tmp_path / "checkout")
    clone.build()
    clone.run("attach", checkout, "--off", "ops")
    clone.pip_install(clone.wheel("plain", {"plain.py": ""}))
    clone.run("pack", DEFAULT, "-o", tmp_path / "old.tar")
    old = clone.prefix()

    def works():
        return clone.shell("python -c 'import answer, plain, pcdet; print(pcdet.__file__)'") == str(
            checkout / "pcdet/__init__.py"
        )

    shutil.rmtree(clone.root / "resolver")
    shutil.copytree(newest, clone.root, dirs_exist_ok=True)
    assert clone.status()["state"] == "outdated" and works()
    assert "tried: plain" in clone.build()
    assert clone.prefix() != old and works()
    clone.site_file("answer.py", FALLBACK).write_text("VALUE = 1\n")
    assert "own files" not in clone.run("prune")
    assert "constraints.txt" in clone.shell("pip config list", FALLBACK)
    clone.run("rollback", DEFAULT)
    assert (clone.prefix(), clone.answer(), clone.status()["pip_installs"]) == (
        old,
        42,
        ["plain"],
    ) and works()
    clone.run("unpack", tmp_path / "old.tar", "--gpu", "8.6")
    assert clone.prefix() != old and works()
