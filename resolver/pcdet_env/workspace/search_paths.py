"""Takes out of LD_LIBRARY_PATH and PYTHONPATH what would be loaded in place of an environment's own files.

    python search_paths.py LD_LIBRARY_PATH PYTHONPATH

Each build holds a copy, which env.sh runs with that build's Python, and which prints shell assignments.
It runs at every entry, so it imports little.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The driver, which no environment holds, and NCCL's plugins, which belong to the cluster's network.
_OF_THE_MACHINE = re.compile(r"lib(cuda|cudadebugger|nvidia-.+|.+_nvidia|nvcuvid|nvoptix|dxcore|nccl-.+)\.so")
# Even another major version of these is picked up, by programs that load them by their bare names.
_CUDA_OR_TORCH = re.compile(
    r"lib(cu(dart|dnn|blas|fft|rand|solver|sparse|pti)|nvrtc|nvJitLink|torch|c10|mkl).*\.so|libnccl\.so"
)
# Careless packages install folders of these names, and a checkout is meant to come first.
_ANYONES_MODULES = {"benchmarks", "docs", "examples", "pcdet", "scripts", "test", "tests", "tools", "utils"}
_LINKS = "pcdet-links"


def _names_in(folder: Path) -> list[str]:
    """A folder that is absent here stays on the path: it may exist on the node that runs the job."""
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208, since iterdir is slow on /usr/lib
    except OSError:
        return []


def _link_into(links: Path, folder: Path, names: list[str]) -> Path:
    links = links / _LINKS / folder.relative_to("/")
    links.mkdir(parents=True, exist_ok=True)
    for name in names:
        with suppress(FileExistsError):
            (links / name).symlink_to(folder / name)
    return links


def _only(prefix: Path, folder: Path, names: list[str]) -> Path:
    """A folder of links to those libraries alone."""
    try:
        return _link_into(prefix / "var" / "cache", folder, names)
    except OSError:  # someone else's environment, or a read-only one
        import tempfile

        return _link_into(Path(tempfile.mkdtemp()), folder, names)


def library_path(prefix: Path, value: str, losses: list[str]) -> Iterator[str]:
    ours = set(_names_in(prefix / "lib"))
    for given in filter(None, value.split(":")):
        # Links that an earlier entry made, perhaps on a node with another driver, are made again.
        _, is_ours, original = given.partition(f"/{_LINKS}/")
        entry = f"/{original}" if is_ours else given
        folder = Path(os.path.realpath(entry))
        names = [name for name in _names_in(folder) if ".so" in name]
        needed = [name for name in names if _OF_THE_MACHINE.match(name)]
        rivals = [name for name in names if _CUDA_OR_TORCH.match(name)]
        rivals += [name for name in names if name in ours and name not in needed]
        if folder.name == "stubs":
            losses.append(f"LD_LIBRARY_PATH lost {entry}, whose stubs would hide the real driver.")
        elif not rivals or folder.is_relative_to(prefix):
            yield entry
        else:
            if needed:
                yield str(_only(prefix, folder, needed))
            if not is_ours:
                kept = " Its driver libraries and NCCL plugins are kept." if needed else ""
                losses.append(f"LD_LIBRARY_PATH lost {entry}, which holds another {rivals[0]}.{kept}")


def _modules_in(folder: Path, among: set[str]) -> Iterator[str]:
    if os.path.isfile(folder):  # noqa: PTH113, since Path.is_file raises where it may not look
        import pkgutil

        yield from (module.name for module in pkgutil.iter_modules([str(folder)]) if module.name in among)
    for name in _names_in(folder):
        module = name.partition(".")[0]
        # A folder without __init__.py never comes before an installed package.
        if module in among and (
            name.endswith((".py", ".pyc", ".so")) or os.access(folder / name / "__init__.py", os.F_OK)
        ):
            yield module


def python_path(prefix: Path, value: str, losses: list[str]) -> Iterator[str]:
    site = prefix / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    installed = {name.partition(".")[0] for name in _names_in(site) if not name.startswith("__")}
    ours = (installed | sys.stdlib_module_names) - _ANYONES_MODULES
    for entry in filter(None, value.split(":")):
        folder = Path(os.path.realpath(entry))
        if not folder.is_relative_to(prefix) and (rival := next(_modules_in(folder, ours), None)):
            losses.append(f"PYTHONPATH lost {entry}, which holds another `{rival}`.")
        else:
            yield entry


def main(libraries: str, modules: str) -> None:
    prefix = Path(os.path.realpath(sys.prefix))
    losses: list[str] = []
    values = {
        "LD_LIBRARY_PATH": ":".join(dict.fromkeys(library_path(prefix, libraries, losses))),
        "PYTHONPATH": ":".join(dict.fromkeys(python_path(prefix, modules, losses))),
        "_pcdet_losses": "\n".join(f"note: {loss}" for loss in dict.fromkeys(losses)),
    }
    script = "\n".join(f"{name}={shlex.quote(value)}" for name, value in values.items())
    sys.stdout.buffer.write(os.fsencode(script))


if __name__ == "__main__":
    main(*sys.argv[1:])
