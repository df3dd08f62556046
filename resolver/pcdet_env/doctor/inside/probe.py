"""Runs in the examined Python, 3.6 or later, and needs nothing installed there.

    python probe.py RESULTS ARGUMENTS STEP...

Each step is announced in RESULTS before it runs, so that a crash or a hang can be laid at its door.
This file is alone in its folder, which Python puts first on sys.path.
"""

import importlib.util
import inspect
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import traceback
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path
from typing import Any, Dict, List, Optional

Facts = Dict[str, Any]

KITTI_OVERLAP = "pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou"
KERNEL = "#include <cuda_runtime.h>\n#include <functional>\n__global__ void mark(int* out) { *out = 1; }\n"


def _folder_of(name: str) -> Optional[str]:
    spec = PathFinder.find_spec(name)
    return str(Path(spec.origin).parent) if spec and spec.has_location and spec.origin else None


def _output(command: List[str]) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}")
    return done.stdout.strip()


def _has_gpu() -> bool:
    return bool(import_module("torch").cuda.is_available())


def interpreter(arguments: Facts) -> Facts:
    return {
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefixes": [sys.prefix, sys.base_prefix],
        "path": [folder for folder in sys.path if folder != str(Path(__file__).resolve().parent)],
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


def numpy(_: Facts) -> Facts:
    module = import_module("numpy")
    import_module("torch").from_numpy(module.ones(1)).numpy()
    return {"version": module.__version__}


def gpu(_: Facts) -> Facts:
    module = import_module("torch")
    module.cuda.init()  # unlike is_available(), it says what is wrong
    devices = range(module.cuda.device_count())
    return {
        "cards": [[module.cuda.get_device_name(n), *module.cuda.get_device_capability(n)] for n in devices]
    }


def compute(_: Facts) -> Facts:
    module = import_module("torch")
    for device in range(module.cuda.device_count() if _has_gpu() else 0):
        ones = module.ones(4, 4, device=f"cuda:{device}")
        assert (ones @ ones).sum().item() == 64, f"GPU {device} multiplies wrongly"
    return {}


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
    return {"says": _output([f"{home}/bin/nvcc", "--version"])}


def arch_flags(_: Facts) -> Facts:
    tools = import_module("torch.utils.cpp_extension")
    return {"flags": tools._get_cuda_arch_flags() if hasattr(tools, "_get_cuda_arch_flags") else []}


def compile_kernel(arguments: Facts) -> Facts:
    home = import_module("torch.utils.cpp_extension").CUDA_HOME
    has_archs = os.environ.get("TORCH_CUDA_ARCH_LIST") or _has_gpu()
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


def sparse_convolution(arguments: Facts) -> Facts:
    torch, layers = import_module("torch"), import_module("spconv.pytorch")
    device = "cuda" if _has_gpu() and not spconv(arguments)["cpu_only"] else "cpu"
    indices = torch.tensor([[0, 1, 1, 1], [0, 1, 1, 2]], dtype=torch.int32, device=device)
    voxels = layers.SparseConvTensor(torch.ones(2, 16, device=device), indices, [4, 4, 4], 1)
    layers.SubMConv3d(16, 16, 3, bias=False).to(device)(voxels).features.sum().item()
    return {"device": device}


def extensions(arguments: Facts) -> Facts:
    import_module("torch")
    errors: Dict[str, Optional[str]] = {}
    for path in arguments["extensions"]:
        try:
            import_module("ctypes").CDLL(path)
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


def ops(arguments: Facts) -> Facts:
    import_module("torch")
    folder = checkout(arguments)["folder"]
    # Older checkouts have fewer of them.
    names = [name for name in arguments["ops"] if not folder or Path(folder, *name.split(".")[1:-1]).is_dir()]
    return {"files": {name: getattr(import_module(name), "__file__", None) for name in names}}


def models(_: Facts) -> Facts:
    import_module("pcdet.models")
    return {}


def kitti_overlap(_: Facts) -> Facts:
    boxes = import_module("numpy").array([[0, 0, 2, 2, 0], [1, 0.5, 2, 2, 0]], "float32")
    overlap = import_module(KITTI_OVERLAP).rotate_iou_gpu_eval(boxes[:1], boxes[1:])[0, 0]
    assert abs(overlap - 1.5 / 6.5) < 1e-3, f"the overlap of two known boxes came out as {overlap}"
    return {}


def numba_kernel(_: Facts) -> Facts:
    numba, cuda = import_module("numba"), import_module("numba.cuda")

    def clip(values: Any) -> None:
        values[0] = max(min(values[0], values[1]), values[2])

    if _has_gpu():
        cuda.jit(clip)[1, 1](cuda.to_device(import_module("numpy").ones(3, "float32")))
        cuda.synchronize()
        return {"ran": True}
    cuda.compile_ptx(clip, (numba.float32[:],), cc=(7, 5))
    return {"ran": False}


def main(results: str, arguments: str, *steps: str) -> None:
    given = json.loads(Path(arguments).read_text(encoding="utf-8"))
    with Path(results).open("w", encoding="utf-8", buffering=1) as file:
        for step in steps:
            started = {"step": step, "output_from": os.fstat(2).st_size}
            print(json.dumps(started), file=file)
            try:
                outcome = {"facts": globals()[step](given)}
            except BaseException as error:  # a broken package may even call sys.exit
                outcome = {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
            print(json.dumps({**started, **outcome}), file=file)
    os._exit(0)  # unloading broken libraries can hang


if __name__ == "__main__":
    main(*sys.argv[1:])
