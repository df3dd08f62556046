"""The commands, on a venv with a real torch. They use the packages of the `cpu` environment."""

import json
import re
import signal
import subprocess
import sys
import time
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from pcdet_env.base import project
from pcdet_env.export.packages import packages
from pcdet_env.model.binaries import linkage

LOOKALIKE = Path(__file__).parents[1] / "checkout" / "lookalike"


@pytest.fixture
def broken(torch_venv):
    torch_venv.add("spconv-cu120", "2.3.6", {"spconv/__init__.py": "raise ImportError('libcudart.so.12')"})
    return torch_venv


@pytest.fixture(scope="module")
def wheels(tmp_path_factory, cpu_python):
    folder = tmp_path_factory.mktemp("wheels") / "for the node"
    command = [sys.executable, "-I", project.root() / "resolver", "wheels", folder]
    subprocess.run([*command, "--python", "3.11", "--cuda", "none"], check=True)
    return folder


def test_install_mends_an_environment_and_uninstall_puts_it_back(broken):
    before = broken.snapshot()
    assert f"install --python '{broken.python}'`" in broken.pcdet_env("doctor", exit_code=1)
    said = broken.pcdet_env("install")
    assert "Set aside: spconv-cu120 2.3.6" in said and "checked on the CPU" in said
    assert "Build" not in said  # the locked environment has built these very packages
    assert not re.search(r"Add: .*\b(torch|numpy) ", said)
    installed = broken.snapshot()
    assert "Everything is in place" in broken.pcdet_env("install", "--dry-run")
    assert broken.snapshot() == installed

    where = (
        "import pcdet_attach, importlib.util as u; print(pcdet_attach.__file__, u.find_spec('pcdet').origin)"
    )
    broken.pcdet_env("attach", LOOKALIKE)
    assert (
        broken.run(where).stdout == f"{broken.site}/pcdet_attach/__init__.py {LOOKALIKE}/pcdet/__init__.py\n"
    )
    advice = broken.run("import pcdet_attach.registry as r; print(r.command('detach'))").stdout
    assert advice == f"pcdet-env detach --python '{broken.python}'\n"
    broken.pcdet_env("detach")
    assert (broken.site / "pcdet_attach/__init__.py").exists() and not (
        broken.site / "attached.json"
    ).exists()

    broken.pcdet_env("attach", LOOKALIKE)
    assert "Put back: spconv-cu120" in broken.pcdet_env("uninstall")
    assert broken.snapshot() == before


def test_a_failed_check_leaves_the_environment_as_it_was(broken, wheels):
    # It fails only beside our wheels, so nothing shows before the check.
    fault = "import glob\nassert not glob.glob(glob.escape(__file__[:-7]) + 'cumm-*'), 'no good'"
    broken.write({"tqdm.py": fault})
    before = broken.snapshot()
    said = broken.pcdet_env("install", "--wheels", wheels, exit_code=1)
    assert "no good" in said and "The environment is as it was" in said
    assert broken.snapshot() == before


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_install_is_undone_at_once_or_by_the_next_run(broken, wheels, how):
    before = broken.snapshot()
    command = ["env", "--default-signal=INT", *broken.command("install", "--wheels", wheels)]
    with subprocess.Popen(command) as install:
        while install.poll() is None and not (broken.site / "cumm").exists():
            time.sleep(0.01)
        install.send_signal(how)
    if how == signal.SIGKILL:
        assert "interrupted" in broken.pcdet_env("install", "--dry-run", exit_code=1)
        broken.pcdet_env("uninstall")
    assert broken.snapshot() == before


def test_plain_pip_installs_the_wheels_and_one_that_does_not_fit_says_so(torch_venv, wheels):
    (listing,) = wheels.glob("requirements-*.txt")
    pip = [torch_venv.python, "-m", "pip", "--isolated", "install", "-q", "--no-compile", "--no-index"]
    subprocess.run(
        [*pip, "--find-links", wheels, "-r", listing], check=True, env={"PIP_CONFIG_FILE": "/dev/null"}
    )
    code = """
import pcdet_ops, spconv.pytorch, torch
print(pcdet_ops.__file__)
torch.cuda._lazy_call = lambda call: call()
torch.cuda.device_count, torch.cuda.get_device_name = lambda: 1, lambda _: "RTX 5090"
torch.cuda.get_device_capability = lambda _: (12, 0)
torch.version.cuda = "12.8"
for cuda, archs in ("12.1", ["8.6", "9.0"]), ("12.8", ["9.0+PTX"]), ("12.8", ["12.0"]), ("13.0", ["12.0"]):
    spconv.pytorch._wheel_fit.require_fit("spconv", cuda, archs)
"""
    done = torch_venv.run(code)
    assert done.stdout.startswith(str(torch_venv.site))
    assert re.findall(r"is for (.*), and has no code for the RTX 5090", done.stderr) == ["8.6, 9.0"]
    assert re.search(
        r"ImportError: This spconv wheel is for CUDA 13, but torch \S+ is for CUDA 12", done.stderr
    )


def test_the_folder_holds_what_the_wheels_require_but_no_torch_numpy_or_library(wheels, tmp_path):
    ours = json.loads(next(wheels.glob("pcdet-env-*.json")).read_text())["wheels"].values()
    required = set()
    for path in wheels.glob("*+pcdet.*.whl"):
        with zipfile.ZipFile(path) as wheel:
            metadata = next(name for name in wheel.namelist() if name.endswith("-info/METADATA"))
            needs = map(Requirement, message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist", []))
            required |= {need.name for need in needs if not need.marker}
            for name in (name for name in wheel.namelist() if ".so" in Path(name).suffixes):
                needed = linkage(Path(wheel.extract(name, tmp_path))).needed
                assert all(re.match(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s)\.so", each) for each in needed), (
                    name
                )
    assert required - {wheel["name"] for wheel in ours} == {"numpy", *packages().required}
    held = {path.name.partition("-")[0].lower() for path in wheels.glob("*.whl")}
    assert held >= {*packages().required, "scipy", "llvmlite"}
    assert not [name for name in held if re.match("torch|numpy|nvidia", name)]


def test_environments_that_cannot_be_served_are_refused(empty_venv, cpu_python):
    assert "has no torch" in empty_venv.pcdet_env("install", exit_code=1)
    assert "lacks pcdet-attach" in empty_venv.pcdet_env("attach", LOOKALIKE, exit_code=1)
    empty_venv.write({"torch/__init__.py": "raise OSError('libcudnn.so.8: cannot open')"})
    assert "cannot import torch (OSError: libcudnn.so.8" in empty_venv.pcdet_env("install", exit_code=1)
    empty_venv.folder = cpu_python
    assert "is a locked environment" in empty_venv.pcdet_env("install", exit_code=1)
