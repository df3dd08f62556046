"""Miniature workspaces: the real code, scripts and tools, with environments that hold little but Python."""

import base64
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from pcdet_env.base import project
from pcdet_env.workspace.init import init_workspace

MINIATURE = Path(__file__).with_name("miniature")
DEFAULT, FALLBACK = "torch21-cu118", "torch113"


def _record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")


@dataclass
class Clone:
    root: Path
    env: dict

    def command(self, *arguments):
        return [sys.executable, "-I", str(self.root / "resolver"), *map(str, arguments)]

    def call(self, command, status=0, cwd=None, input=None, **variables):
        result = subprocess.run(
            command,
            env=self.env | {name: str(value) for name, value in variables.items()},
            cwd=cwd or self.root,
            input=input,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        assert "pcdet_env/" not in result.stdout, f"a traceback reached the user:\n{result.stdout}"
        return result.stdout

    def run(self, *arguments, under=(), **options):
        return self.call([*under, *self.command(*arguments)], **options)

    def build(self, *arguments, **options):
        return self.run("build-all", "--gpu", "RTX 3090", *arguments, **options)

    def start_build(self, *arguments, **variables):
        command = self.command("build-all", "--gpu", "RTX 3090", *arguments)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, env=self.env | variables, cwd=self.root, start_new_session=True, **output
        )

    def shell(self, script, name=DEFAULT, **options):
        """Runs as a job script would, without pixi."""
        entry = self.root / ".pcdet-env" / name / "env.sh"
        return self.call(["bash", "-c", f'set -eu; source "$0"; {script}', entry], **options).strip()

    def answer(self, name=DEFAULT):
        return int(self.shell("python -c 'import answer; print(answer.VALUE)'", name))

    def edit(self, path, old, new):
        text = (self.root / path).read_text()
        assert old in text
        (self.root / path).write_text(text.replace(old, new))

    def change_answer(self, value):
        (self.root / "recipes/answer/value.txt").write_text(f"{value}\n")

    def status(self, name=DEFAULT):
        return next(each for each in json.loads(self.run("status", "--json")) if each["name"] == name)

    def prefix(self, name=DEFAULT):
        return (self.root / ".pcdet-env" / name / "current").resolve()

    def site_file(self, path, name=DEFAULT):
        return self.prefix(name) / "lib/python3.11/site-packages" / path

    def kept(self, pattern, name=DEFAULT):
        return sorted((self.root / ".pcdet-env" / name / "kept").rglob(pattern))

    @property
    def wheels(self):
        return self.root.parent / "wheels"

    def wheel(self, name, files, version="1.0", requires=()):
        """Writes a wheel where `pip_install` looks, and returns a requirement for it."""
        stem = f"{name.replace('-', '_')}-{version}"
        fields = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
        files = files | {
            f"{stem}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *fields, ""]),
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{stem}.dist-info/entry_points.txt": f"[console_scripts]\n{name}-command = plain:main\n",
        }
        self.wheels.mkdir(exist_ok=True)
        with zipfile.ZipFile(self.wheels / f"{stem}-py3-none-any.whl", "w") as wheel:
            for path, content in files.items():
                wheel.writestr(path, content)
            rows = (f"{path},{_record_hash(wheel.read(path))},\n" for path in files)
            wheel.writestr(f"{stem}.dist-info/RECORD", "".join([*rows, f"{stem}.dist-info/RECORD,,\n"]))
        return f"{name}=={version}"

    def pip_install(self, *requirements, pip="pip", **options):
        arguments = shlex.join(["--no-index", "--find-links", str(self.wheels), *requirements])
        return self.shell(f"{pip} install {arguments}", **options)

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True, ignore=shutil.ignore_patterns(".pcdet-env", ".pixi"))
        return Clone(root, dict(self.env))


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Locked and built once, so that its copies find every package in the cache."""
    folder = tmp_path_factory.mktemp("mini")
    root = folder / "clone"
    init_workspace(root)
    shutil.rmtree(root / "recipes")
    for name in ("recipes/pcdet-attach/src", "recipes/pcdet-ops/src"):  # pcdet_env imports these
        shutil.copytree(project.root() / name, root / name)
    for path in (*root.glob("envs/*.yaml"), *root.glob("envs/*.lock")):
        path.unlink()
    shutil.copytree(MINIATURE, root, dirs_exist_ok=True)
    # `lock` keeps the pins that it finds, so these tests use packages that the project has locked.
    shutil.copy(project.root() / "envs/cpu.lock", root / f"envs/{DEFAULT}.lock")
    outside = {key: value for key, value in os.environ.items() if not key.startswith(("PIXI_", "PCDET_ENV_"))}
    places = {"PCDET_ENV_HOME": str(folder / "home"), "PCDET_ENV_CACHE": str(folder / "cache")}
    clone = Clone(root, outside | places | {"MAX_JOBS": ""})
    clone.run("lock")
    clone.first_output = clone.build()
    yield clone
    shutil.rmtree(folder)


@pytest.fixture
def clone(original, tmp_path):
    return original.copy(tmp_path / "my clone 克隆")


@pytest.fixture
def built(clone):
    clone.build(DEFAULT)
    return clone


@pytest.fixture(scope="session")
def unshare():
    """A command prefix that gives a process namespaces of its own."""
    if subprocess.run(["sh", "-c", "unshare --map-root-user --net --mount true"]).returncode:
        pytest.skip("this machine does not allow user namespaces")
    return ["unshare", "--map-root-user"]
