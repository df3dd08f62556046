"""Finds CUDA's libraries and headers, in NVIDIA's pip wheels or in a conda prefix. Installed into cumm.

PATH and CUDA_HOME are never read: the CUDA that they name is seldom the one that torch uses.
"""

import ctypes
import os
import sys
from pathlib import Path

from cumm.constants import CUMM_CUDA_VERSION

_MAJOR = int(CUMM_CUDA_VERSION.partition(".")[0])
_CUDART = "libcudart.so.11.0" if _MAJOR == 11 else f"libcudart.so.{_MAJOR}"
_NVRTC = "libnvrtc.so.11.2" if _MAJOR == 11 else f"libnvrtc.so.{_MAJOR}"
# From CUDA 13 on, NVIDIA's wheels share one folder, and their names no longer end in the major version.
_WHEEL_FOLDERS = [f"cu{_MAJOR}"] if _MAJOR >= 13 else ["cuda_runtime", "cuda_nvrtc"]
_WHEEL_SUFFIX = "" if _MAJOR >= 13 else f"-cu{_MAJOR}"
_RTLD_DI_ORIGIN, _PATH_MAX = 6, 4096  # from <dlfcn.h> and <limits.h>


def _roots() -> list[Path]:
    """The folders that may hold CUDA's lib/ and include/, with those that torch would use first."""
    wheels = [Path(site, "nvidia", folder).absolute() for site in sys.path for folder in _WHEEL_FOLDERS]
    prefix = Path(sys.base_prefix)
    if not (prefix / "conda-meta").is_dir():
        return wheels
    has_conda_torch = sys.prefix == sys.base_prefix and any(prefix.glob("conda-meta/pytorch-[0-9]*.json"))
    return [prefix, *wheels] if has_conda_torch else [*wheels, prefix]


def _how_to_get(wheel: str) -> str:
    return f"Run `pip install '{wheel}{_WHEEL_SUFFIX}=={CUMM_CUDA_VERSION}.*'`."


def _load(name: str, wheel: str) -> ctypes.CDLL:
    """The copy that the process has, else the environment's, else the system's (as in NGC's containers)."""
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        paths = [root / "lib" / name for root in _roots()]
    try:
        return ctypes.CDLL(next((str(path) for path in paths if path.is_file()), name))
    except OSError as error:
        raise ImportError(
            f"This cumm was built for CUDA {CUMM_CUDA_VERSION}, and cannot load {error}. If torch has "
            f"another major version of CUDA, install a cumm for that. If not: {_how_to_get(wheel)}"
        ) from None


def _folder_of(library: ctypes.CDLL) -> Path:
    folder = ctypes.create_string_buffer(_PATH_MAX)
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_ORIGIN, folder)
    return Path(os.fsdecode(folder.value)).resolve()


def library_folder() -> Path:
    return _folder_of(_load(_CUDART, "nvidia-cuda-runtime"))


def load_libraries() -> None:
    """After this, the dynamic loader finds them by name for the compiled modules of cumm and spconv."""
    _load(_CUDART, "nvidia-cuda-runtime")
    nvrtc = _load(_NVRTC, "nvidia-cuda-nvrtc")
    # NVRTC opens the built-ins of its own minor version by name, and some releases do not look beside it.
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    builtins = _folder_of(nvrtc) / f"libnvrtc-builtins.so.{major.value}.{minor.value}"
    if builtins.is_file():
        ctypes.CDLL(builtins)


def header_folders() -> list[Path]:
    """The runtime's headers, which are all that NVRTC needs for cumm's kernels."""
    for root in (library_folder().parent, *_roots()):
        for folder in (root / "targets/x86_64-linux/include", root / "include"):
            if (folder / "cuda_fp16.h").is_file():
                return [folder]
    raise FileNotFoundError(
        f"A kernel that is compiled on first use needs CUDA's headers. {_how_to_get('nvidia-cuda-runtime')}"
    )
