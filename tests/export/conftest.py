import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pcdet_env.base import project


def snapshot(folder):
    """Every path, with all that a rename keeps."""
    found = {}
    for top, folders, files in os.walk(folder):
        for path in (Path(top, name) for name in (*folders, *files)):
            status = path.lstat()
            is_folder = path.is_dir() and not path.is_symlink()
            found[path] = (
                None if is_folder else (status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)
            )
    return found


def distribution_files(name, version, files, requires=()):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))}


class Venv:
    def __init__(self, folder, base, *options):
        subprocess.run([base, "-m", "venv", "--without-pip", *options, folder], check=True)
        self.folder, self.python = folder, folder / "bin" / "python"
        (self.site,) = folder.glob("lib/python*/site-packages")

    def write(self, files):
        for name, text in files.items():
            (self.site / name).parent.mkdir(parents=True, exist_ok=True)
            (self.site / name).write_text(text)

    def add(self, name, version, files=None, requires=()):
        self.write(distribution_files(name, version, files or {}, requires))

    def snapshot(self):
        return snapshot(self.folder)

    def run(self, code, **options):
        return subprocess.run([self.python, "-B", "-c", code], capture_output=True, text=True, **options)

    def command(self, *arguments):
        return [sys.executable, "-I", project.root() / "resolver", *arguments, "--python", self.folder]

    def pcdet_env(self, *arguments, exit_code=0):
        done = subprocess.run(self.command(*arguments), capture_output=True, text=True)
        assert done.returncode == exit_code and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def empty_venv(tmp_path):
    return Venv(tmp_path.resolve() / "my venv, 克隆", sys.executable)


@pytest.fixture
def torch_venv(tmp_path, cpu_python):
    """A user's environment with a real torch, which it takes from its base."""
    return Venv(tmp_path.resolve() / "my venv, 克隆", cpu_python, "--system-site-packages")


@pytest.fixture
def take_snapshot():
    return snapshot


@pytest.fixture
def write_wheel():
    def write_wheel(folder, name, version, files=None, requires=()):
        folder.mkdir(exist_ok=True)
        with zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{version}-py3-none-any.whl", "w") as wheel:
            for path, text in distribution_files(name, version, files or {}, requires).items():
                wheel.writestr(path, text)

    return write_wheel
