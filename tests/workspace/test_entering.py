"""What `source env.sh` keeps of LD_LIBRARY_PATH and PYTHONPATH."""

import shutil
import zipfile
from pathlib import Path

import pytest

DEFAULT = "torch21-cu118"
SCRIPT = 'set -eu; source "$0"; printf "%s\\n" "[$LD_LIBRARY_PATH]" "[$PYTHONPATH]"'


@pytest.fixture(params=["bash", "zsh"])
def enter(request, original):
    if not (shell := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")

    def enter(libraries=(), modules=()):
        paths = {"LD_LIBRARY_PATH": libraries, "PYTHONPATH": modules}
        command = [shell, "-c", SCRIPT, original.root / ".pcdet-env" / DEFAULT / "env.sh"]
        output = original.call(command, **{name: ":".join(map(str, path)) for name, path in paths.items()})
        *notes, libraries, modules = output.splitlines()
        return *(
            [Path(entry) for entry in line[1:-1].split(":") if entry] for line in (libraries, modules)
        ), notes

    return enter


@pytest.fixture
def folder(tmp_path):
    def folder(name, *files):
        for file in (tmp_path / name / file for file in files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        return tmp_path / name

    return folder


def test_harmless_folders_stay_in_order_and_in_silence(enter, folder, original):
    libraries = [
        folder("aws ofi's $(false) 克隆", "libnccl-net.so", "libnccl-tuner.so"),
        folder("wsl", "libcuda.so.1", "libdxcore.so"),
        folder("mine", "libcurious.so"),
        folder("only on the compute nodes"),
        original.prefix() / "lib",
    ]
    modules = [folder("fork", "pcdet/__init__.py", "tests/__init__.py", "test.py", "json/a.json"), Path("..")]
    assert enter([*libraries, ""], ["", *modules]) == (libraries, modules, [])


@pytest.mark.parametrize("rival", ["libcudnn_ops.so.9", "libcublasLt.so.12", "libnccl.so.2", "libz.so.1"])
def test_a_folder_with_the_driver_and_a_rival_gives_the_driver_alone(enter, folder, rival):
    kept = ["libcuda.so.1", "libnccl-net.so", "libnvidia-ptxjitcompiler.so.1"]
    system = folder("lib64", *kept, rival, "libother.so")
    (links,), _, (note,) = enter([system])
    assert {path.name: path.resolve() for path in links.iterdir()} == {name: system / name for name in kept}
    assert f"lost {system}, which holds another {rival}" in note


def test_entering_again_follows_a_changed_driver(enter, folder):
    first, _, _ = enter([folder("lib64", "libcuda.so.1", "libcudnn.so.8")])
    folder("lib64", "libnvidia-gpucomp.so.580.65")
    assert enter(first) == (first, [], [])
    assert (first[0] / "libnvidia-gpucomp.so.580.65").exists()


def test_the_driver_is_kept_where_the_environment_cannot_be_written(enter, folder, original):
    system = folder("lib64", "libcuda.so.1", "libcudnn.so.8")
    obstacle = original.prefix() / "var/cache/pcdet-links" / system.relative_to("/")
    obstacle.parent.mkdir(parents=True)
    obstacle.touch()  # modes would not stop root
    (links,), _, _ = enter([system])
    assert (links / "libcuda.so.1").resolve() == system / "libcuda.so.1"


@pytest.mark.parametrize(
    "rival", ["answer.py", "pip/__init__.py", "answer.cpython-38-x86_64-linux-gnu.so", "json.py"]
)
def test_a_folder_with_a_rival_module_is_lost_and_named(enter, folder, rival):
    mine, other = folder("mine", "my_tools.py"), folder("other", rival)
    _, modules, (note,) = enter(modules=[other, mine])
    assert modules == [mine] and f"PYTHONPATH lost {other}" in note


def test_an_archive_with_a_rival_module_is_lost(enter, tmp_path):
    with zipfile.ZipFile(tmp_path / "old.egg", "w") as archive:
        archive.writestr("answer/__init__.py", "")
    assert enter(modules=[tmp_path / "old.egg"])[1] == []
