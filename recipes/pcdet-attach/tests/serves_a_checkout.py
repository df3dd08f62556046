"""The installed package finds an attached checkout, and supplies what its setup.py would have written."""

import importlib
import site
import tempfile
from pathlib import Path

from pcdet_attach import registry

with tempfile.TemporaryDirectory() as folder:
    root = Path(folder).resolve() / "checkout"
    (root / "pcdet").mkdir(parents=True)
    (root / "pcdet" / "__init__.py").write_text("from .version import __version__\n")
    (root / "setup.py").write_text("version = '0.6.0'\n")
    Path(folder, registry.FILE_NAME).write_text(registry.dumps({str(root): []}))
    Path(folder, registry.HOOK_NAME).write_text("import pcdet_attach; pcdet_attach.install()\n")
    site.addsitedir(folder)
    assert importlib.import_module("pcdet").__version__ == "0.6.0+0000000"
