"""Runs in the user's Python, 3.6 or later so that an old one is refused by its version and not by a crash.

python describe.py ANSWER layout
python describe.py ANSWER contents MODULE...
"""

import json
import os
import platform
import sys
import sysconfig
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Dict, Optional


def layout() -> Dict[str, Any]:
    is_venv = sys.prefix != sys.base_prefix
    is_free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    return {
        "version": "{}.{}".format(*sys.version_info),
        "kind": ("free-threaded " if is_free_threaded else "") + platform.python_implementation(),
        "prefix": sys.prefix,
        "site": sysconfig.get_path("platlib"),
        "path": sys.path,
        "is_externally_managed": not is_venv
        and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").is_file(),
    }


def _exchanges_arrays(torch: Any) -> bool:
    try:
        torch.ones(1).numpy()
    except RuntimeError:
        return False
    return True


def _cuda_runtime_folder(cuda: Optional[str]) -> Optional[str]:
    """Where the libcudart lies that torch has loaded, unless it is a renamed private copy."""
    rows = (line.split(None, 5) for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    loaded = (Path(row[5]) for row in rows if len(row) == 6)
    name = "libcudart.so.{}".format(str(cuda).partition(".")[0])
    return next((str(path.parent) for path in loaded if path.name.startswith(name)), None)


def _imports(module: str) -> bool:
    """Tried in a child, because a module built for another torch or numpy may crash."""
    if not PathFinder.find_spec(module):
        return False
    child = os.fork()
    if not child:
        try:
            os._exit(0 if import_module(module).__file__ else 1)  # an empty folder imports too
        finally:
            os._exit(1)
    return not os.waitpid(child, 0)[1]


def contents(*modules: str) -> Dict[str, Any]:
    torch = import_module("torch")
    numpy = import_module("numpy").__version__ if PathFinder.find_spec("numpy") else None
    cuda = torch.version.cuda
    return {
        "torch": str(torch.__version__),
        "cuda": cuda,
        "is_rocm": bool(torch.version.hip),
        # torch.cuda.get_arch_list() is empty without a GPU.
        "arch_flags": (cuda and torch._C._cuda_getArchFlags()) or "",
        "cuda_runtime_folder": _cuda_runtime_folder(cuda),
        "numpy": numpy,
        "numpy_fits": not numpy or _exchanges_arrays(torch),
        "working": [module for module in modules if _imports(module)],
    }


def main(answer: str, question: str, *arguments: str) -> None:
    del sys.path[0]  # this file's folder
    Path(answer).write_text(json.dumps(globals()[question](*arguments)), encoding="utf-8")
    os._exit(0)  # unloading torch takes a second


if __name__ == "__main__":
    main(*sys.argv[1:])
