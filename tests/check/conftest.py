import os
from pathlib import Path

import pytest

from pcdet_env.check.probing import Prober


@pytest.fixture(scope="session")
def driver(tmp_path_factory, run_in):
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("driver.c")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        run_in("cpu", "gcc", "-shared", "-fPIC", source, "-o", folder / name, check=True)
    return folder


@pytest.fixture
def prober_for(driver, tmp_path):
    def prober_for(python, cards="", **variables):
        variables |= {"PATH": os.defpath, "PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(driver)}
        return Prober([python], variables | {"CARDS": cards}, tmp_path, 300, name="mine")

    return prober_for
