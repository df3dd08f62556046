"""Compares what compiled extensions ask of torch with what this torch has, by reading both."""

import mmap
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.doctor.installation import Installation
from pcdet_env.model.binaries import Linkage, dynamic_strings, linkage

_TORCH_LIBRARY = re.compile(r"lib(torch|c10|caffe2)(_(cpu|cuda|python|cuda_cu|cuda_cpp|gpu))?\.so")
_TORCH_SYMBOL = re.compile(
    r"_Z(T[VISH]|GV|Z)?N[KRO]*(3c10|2at|5torch|6caffe2|8pybind11.*N(2at|3c10))|(_Z\d+)?TH[PC]"
)
# std::string and its streams, as each setting of _GLIBCXX_USE_CXX11_ABI mangles them.
_STRING = {True: re.compile("cxx11"), False: re.compile(r"Ss(?![a-z]{3})|St\d+basic_\w*stringstream")}
_HEADERS = b"/torch/include/"


@dataclass(frozen=True)
class Extension:
    path: Path
    is_module: bool
    missing: tuple[str, ...]
    """The libraries, then the symbols, of torch's that it needs and this torch lacks."""
    cxx11_abi: bool | None
    """None if it passes torch no string."""
    built_for: str | None
    """The version of the torch whose headers it names, if that torch is still there."""

    @property
    def only_strings_missing(self) -> bool:
        return self.cxx11_abi is not None and all(map(_STRING[self.cxx11_abi].search, self.missing))


def torch_version_in(folder: Path) -> str | None:
    with suppress(OSError):
        if found := re.search(r"__version__ = ['\"](.+?)['\"]", (folder / "version.py").read_text("latin-1")):
            return found[1]
    return None


def torch_libraries(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.glob("lib/*.so*"))
        if _TORCH_LIBRARY.match(path.name) and path.is_file()
    ]


def _built_for(path: Path) -> str | None:
    # torch's check macros put __FILE__ into the binary.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (end := data.find(_HEADERS)) < 0:
            return None
        site = re.split(rb'[\0\n"]', data[max(0, end - 4096) : end])[-1]
    return torch_version_in(Path(os.fsdecode(site), "torch")) if site.startswith(b"/") else None


def _linkages(paths: Iterable[Path]) -> dict[Path, Linkage]:
    found = {}
    for path in paths:
        with suppress(UserError, OSError):  # linker scripts and data files end in .so too
            if re.search(rb"libc10|libtorch|_ZN3c10|_ZNK?2at", dynamic_strings(path)):
                found[path] = linkage(path)
    return found


def read_extensions(installation: Installation, libraries: Iterable[Path]) -> list[Extension]:
    """Those of `libraries` that link torch."""
    if not (users := _linkages(libraries)):
        return []
    own = _linkages(installation.folders["torch"].glob("lib/*.so*"))
    if not own:  # a torch laid out in some other way: there is nothing to compare with
        return []
    by_name = {path.name: found for path, found in users.items()}
    names = {path.name for path in torch_libraries(installation.folders["torch"])}
    extensions = []
    for path, found in users.items():
        wanted = set(filter(_TORCH_SYMBOL.match, found.imports))
        providers = [*own.values(), *(by_name[name] for name in found.needed if name in by_name)]
        symbols = [name for name in sorted(wanted) if not any(name in other.exports for other in providers)]
        libraries_lacking = [
            name for name in found.needed if _TORCH_LIBRARY.match(name) and name not in names
        ]
        abi = next((abi for abi, string in _STRING.items() if any(map(string.search, wanted))), None)
        is_module = any(name.startswith("PyInit_") for name in found.exports)
        extensions.append(Extension(path, is_module, (*libraries_lacking, *symbols), abi, _built_for(path)))
    return extensions
