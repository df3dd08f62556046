"""Gives tests real environments, in a workspace apart from the user's. `tests/run` builds them first."""

import os
import subprocess

import pytest

os.environ.setdefault("PCDET_ENV_LINK", ".pcdet-env-tests")  # read when the next lines import it

from pcdet_env.base import project
from pcdet_env.workspace.check import activated
from pcdet_env.workspace.home import LINK, Workspace

pytest_plugins = ["loopback"]
os.environ.setdefault("PCDET_ENV_NVCC", "apt")  # no test may reach NVIDIA's server


@pytest.fixture(scope="session")
def prefix_of():
    built = Workspace.open(project.root()).built()

    def prefix_of(name):
        if name not in built:
            pytest.fail(f"Build it first: PCDET_ENV_LINK={LINK} pixi run build-all {name}", pytrace=False)
        return built[name]

    return prefix_of


@pytest.fixture(scope="session")
def cpu_python(prefix_of):
    return prefix_of("cpu") / "bin" / "python"


@pytest.fixture(scope="session")
def run_in(prefix_of):
    def run_in(name, *command, **options):
        options = {"capture_output": True, "text": True} | options
        return subprocess.run(activated(prefix_of(name), *command), **options)

    return run_in
