import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

RESOLVER = Path(__file__).parents[2] / "resolver"


@dataclass
class Overlay:
    """A venv that sees its base's packages, so that breaking it costs no copy and harms nothing."""

    folder: Path

    @property
    def python(self):
        return self.folder / "bin" / "python"

    @property
    def site(self):
        return next(self.folder.glob("lib/python*/site-packages"))

    def add(self, name, text=""):
        (self.site / name).parent.mkdir(parents=True, exist_ok=True)
        (self.site / name).write_text(text)

    def register(self, name, version, *requires):
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {text}" for text in requires)]
        self.add(f"{name.replace('-', '_')}-{version}.dist-info/METADATA", "\n".join(lines) + "\n")


@dataclass
class Verdict:
    done: subprocess.CompletedProcess

    @property
    def report(self):
        assert self.done.stdout, self.done.stderr
        return json.loads(self.done.stdout)

    @property
    def faults(self):
        return [(line["check"], line["id"]) for line in self.report["checks"] if line["status"] == "fault"]

    def line(self, check):
        return next(line for line in self.report["checks"] if line["check"] == check)


@pytest.fixture
def overlay(tmp_path):
    def make(base=sys.executable):
        command = [base, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "an env"]
        subprocess.run(command, check=True)
        return Overlay(tmp_path / "an env")

    return make


@pytest.fixture
def doctor(tmp_path):
    (tmp_path / "here").mkdir()

    def run(*arguments, as_json=True, **variables):
        command = [sys.executable, "-I", RESOLVER, "doctor", *(["--json"] if as_json else []), *arguments]
        env = {"PATH": os.defpath, "HOME": str(tmp_path), **variables}
        return Verdict(
            subprocess.run(command, cwd=tmp_path / "here", env=env, capture_output=True, text=True)
        )

    return run
