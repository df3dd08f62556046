"""The steps that ask the examined Python what it holds, and whether that loads."""

import ctypes
import importlib.util
import inspect
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from typing import Any, Dict, List, Optional

Facts = Dict[str, Any]

KITTI_OVERLAP = "pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou"
# From cuda.h: two values of CUresult, and CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR.
NO_DEVICE, INVALID_DEVICE = 100, 101
CAPABILITY = (75, 76)
KERNEL = "#include <cuda_runtime.h>\n#include <functional>\n__global__ void mark(int* out) { *out = 1; }\n"


def _folder_of(name: str) -> Optional[str]:
    spec = PathFinder.find_spec(name)
    return str(Path(spec.origin).parent) if spec and spec.has_location and spec.origin else None


def _output(command: List[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout.strip()


def interpreter(arguments: Facts) -> Facts:
    return {
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefixes": [sys.prefix, sys.base_prefix],
        "path": [folder for folder in sys.path if folder != str(Path(__file__).parent)],
        "suffixes": EXTENSION_SUFFIXES,
        "folders": {name: _folder_of(name) for name in arguments["packages"]},
    }


def torch(_: Facts) -> Facts:
    module = import_module("torch")
    return {
        "version": str(module.__version__),
        "cuda": module.version.cuda,
        "cxx11_abi": bool(module._C._GLIBCXX_USE_CXX11_ABI),
    }


def torch_archs(_: Facts) -> Facts:
    # torch.cuda.get_arch_list() is empty without a GPU.
    ask = getattr(import_module("torch")._C, "_cuda_getArchFlags", None)
    return {"flags": ask() if ask else None}


def imports(arguments: Facts) -> None:
    for name in arguments["modules"]:
        import_module(name)


def numpy(_: Facts) -> Facts:
    module = import_module("numpy")
    import_module("torch").from_numpy(module.ones(1)).numpy()
    return {"version": module.__version__}


def _memory(bus_id: bytes) -> Optional[List[int]]:
    """A card's total and free bytes, from NVML: CUDA itself tells only those who take memory there."""
    with suppress(OSError, AttributeError):
        nvml, card = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p()
        if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, ctypes.byref(card)):
            return None
        is_split, pending, memory = ctypes.c_uint(), ctypes.c_uint(), (ctypes.c_ulonglong * 3)()
        nvml.nvmlDeviceGetMigMode(card, ctypes.byref(is_split), ctypes.byref(pending))
        # What a whole card has left says nothing about one MIG slice.
        if not is_split.value and not nvml.nvmlDeviceGetMemoryInfo(card, memory):
            return list(memory)[:2]
    return None


def cards(_: Facts) -> Facts:
    """The cards that this job sees, in CUDA's order. No context is made, so no memory is taken."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(function: str, *arguments: Any) -> None:
        code, message = getattr(driver, function)(*arguments), ctypes.c_char_p()
        if code:
            driver.cuGetErrorString(code, ctypes.byref(message))
            raise RuntimeError(f"CUDA error {code} in {function}: {(message.value or b'').decode()}")

    def number(function: str, *arguments: int) -> int:
        result = ctypes.c_int()
        call(function, ctypes.byref(result), *arguments)
        return result.value

    def text(function: str, device: int) -> bytes:
        result = ctypes.create_string_buffer(256)
        call(function, result, len(result), device)
        return result.value

    if "CUDA_VISIBLE_DEVICES" in os.environ and driver.cuInit(0) in (NO_DEVICE, INVALID_DEVICE):
        return {"cards": []}
    call("cuInit", 0)
    found = [
        {
            "name": text("cuDeviceGetName", device).decode(),
            "capability": [number("cuDeviceGetAttribute", part, device) for part in CAPABILITY],
            "memory": _memory(text("cuDeviceGetPCIBusId", device)),
        }
        for device in (number("cuDeviceGet", index) for index in range(number("cuDeviceGetCount")))
    ]
    return {"cards": found}


def gpu(_: Facts) -> None:
    import_module("torch").cuda.init()  # unlike is_available(), it says what is wrong


def libraries(_: Facts) -> Facts:
    rows = (line.split(None, 5) for line in Path("/proc/self/maps").read_text(errors="replace").splitlines())
    return {"loaded": sorted({row[5] for row in rows if len(row) == 6 and ".so" in row[5]})}


def build_tools(_: Facts) -> Facts:
    tools = import_module("torch.utils.cpp_extension")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    found = shutil.which(compiler[0])
    runner = getattr(tools, "_run_ninja_build", None)
    return {
        "cuda_home": tools.CUDA_HOME,
        "cxx": compiler[0],
        "cxx_version": found and _output([*compiler, "-dumpfullversion", "-dumpversion"]),
        "ninja_edited": bool(runner and "--version" in inspect.getsource(runner)),
    }


def nvcc(_: Facts) -> Facts:
    home = import_module("torch.utils.cpp_extension").CUDA_HOME
    banner = _output([f"{home}/bin/nvcc", "--version"])
    return {"home": home, "release": banner.partition("release ")[2]}


def arch_flags(_: Facts) -> Facts:
    tools = import_module("torch.utils.cpp_extension")
    return {"flags": tools._get_cuda_arch_flags() if hasattr(tools, "_get_cuda_arch_flags") else []}


def compile_kernel(arguments: Facts) -> Facts:
    home = import_module("torch.utils.cpp_extension").CUDA_HOME
    has_archs = os.environ.get("TORCH_CUDA_ARCH_LIST") or import_module("torch").cuda.is_available()
    flags = arch_flags(arguments)["flags"] if has_archs else []
    if os.environ.get("CC"):  # as torch does
        flags += ["-ccbin", os.environ["CC"]]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(KERNEL)
        _output([f"{home}/bin/nvcc", *flags, "-c", f"{folder}/kernel.cu", "-o", f"{folder}/kernel.o"])
    return {}


def spconv(_: Facts) -> Facts:
    import_module("spconv")
    if not importlib.util.find_spec("spconv.cppconstants"):
        return {"is_1x": True}
    # Before torch is imported, which has its own trouble with numpy 2.
    import_module("cumm.tensorview").from_numpy(import_module("numpy").zeros((2, 3), "float32"))
    return {"cpu_only": bool(import_module("spconv.cppconstants").CPU_ONLY_BUILD)}


def extensions(arguments: Facts) -> Facts:
    import_module("torch")
    errors: Dict[str, Optional[str]] = {}
    for path in arguments["extensions"]:
        try:
            ctypes.CDLL(path)
            errors[path] = None
        except OSError as error:
            errors[path] = str(error)
    return {"errors": errors}


def checkout(arguments: Facts) -> Facts:
    """Which `pcdet` a script run from here would get. Nothing of it is executed."""
    if arguments["checkout"]:
        sys.path.insert(0, arguments["checkout"])
    spec = importlib.util.find_spec("pcdet")
    folder = Path(spec.origin).parent if spec and spec.has_location and spec.origin else None
    return {
        "found": spec is not None,
        "folder": folder and str(folder),
        "attached": any(type(finder).__module__ == "pcdet_attach.scope" for finder in sys.meta_path),
    }


def models(_: Facts) -> Facts:
    import_module("pcdet.models")
    return {}


def kitti_overlap(_: Facts) -> Facts:
    boxes = import_module("numpy").array([[0, 0, 2, 2, 0], [1, 0.5, 2, 2, 0]], "float32")
    overlap = import_module(KITTI_OVERLAP).rotate_iou_gpu_eval(boxes[:1], boxes[1:])[0, 0]
    assert abs(overlap - 1.5 / 6.5) < 1e-3, f"the overlap of two known boxes came out as {overlap}"
    return {}


def numba_kernel(arguments: Facts) -> Facts:
    numba, cuda = import_module("numba"), import_module("numba.cuda")

    def clip(values: Any) -> None:
        values[0] = max(min(values[0], values[1]), values[2])

    if arguments["device"] == "cuda":
        cuda.jit(clip)[1, 1](cuda.to_device(import_module("numpy").ones(3, "float32")))
        cuda.synchronize()
        return {"ran": True}
    cuda.compile_ptx(clip, (numba.float32[:],), cc=(7, 5))
    return {"ran": False}
