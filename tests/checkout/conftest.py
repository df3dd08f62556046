import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pcdet_attach import stock, stock_code
from pcdet_env.base import project
from pcdet_env.checkout import attachments

# What a built prefix does at start-up, after forgetting whatever the real workspace has attached.
START_UP = """
import site, sys
sys.meta_path[:] = [f for f in sys.meta_path if not type(f).__module__.startswith("pcdet_attach")]
sys.path[:] = [p for p in sys.path if not site.os.path.exists(p + "/pcdet_attach.pth")]
for name in [name for name in sys.modules if name.startswith("pcdet_attach")]:
    del sys.modules[name]
sys.path.insert(0, {site!r})  # its copy of pcdet_attach is made from the sources under test
sys.path.append({ops!r})
site.addsitedir({site!r})
"""


OPS = project.root() / "recipes/pcdet-ops/src"


class Bench:
    """A workspace's site folder, look-alike checkouts, and a Python that starts as an environment's does."""

    def __init__(self, folder):
        self.folder, self.site, self.libraries = folder, folder / "site", folder / "libraries"
        self.python = sys.executable
        self.write(self.libraries / "sitecustomize.py", START_UP.format(site=str(self.site), ops=str(OPS)))

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def copy(self, name):
        source = Path(__file__).with_name("lookalike")
        return Path(shutil.copytree(source, self.folder / name, ignore=shutil.ignore_patterns("__pycache__")))

    def attach(self, name="OpenPCDet", **switches):
        return attachments.attach(self.site, self.copy(name), **switches)

    def declare_stock(self, root, path):
        """OpenPCDet's own sources cannot be in the tests, so this gives a file the standing of one."""
        table = self.site / attachments.PACKAGE / "stock.json"
        hashes = json.loads(table.read_text())
        hashes["stock"][str(path.relative_to(root))] = [stock.digest(path)]
        table.write_text(json.dumps(hashes))

    def add_stock_code(self, root, file, text, *names):
        """Writes a module of the checkout, and gives these of its functions the standing of OpenPCDet's."""
        source = (self.write(root / file, text) if text else root / file).read_bytes()
        table = self.site / attachments.PACKAGE / "stock_code.json"
        digests = json.loads(table.read_text())
        for name in names:
            digests["stock"][file][name].append(stock_code.digest(source, name))
        table.write_text(json.dumps(digests))

    def run(self, *arguments, cwd=None, status=0, **variables):
        environment = {"PATH": os.defpath, "PYTHONPATH": str(self.libraries), "PYTHONNOUSERSITE": "1"}
        command = [self.python, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=environment | variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def script(self, folder, text, **options):
        return self.run(self.write(folder / "script.py", text), **options)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path.resolve())


@pytest.fixture
def torch_bench(bench, cpu_python):
    bench.python = cpu_python
    return bench
