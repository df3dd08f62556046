"""Any triton from 2.1 on makes cubins with the environment's own ptxas. Usage: compile_kernel.py 86 90

It needs no GPU, and runs no kernel.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

assemblers = set()


def note_assembler(event, arguments):
    if event == "subprocess.Popen" and "ptxas" in str(arguments[0]):
        assemblers.add(Path(arguments[0]).resolve())


sys.addaudithook(note_assembler)  # triton 2.1 picks its ptxas while it is imported

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

SIGNATURE = {"a": "*fp16", "b": "*fp16", "out": "*fp32"}


@triton.jit
def product(a, b, out):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + tile, tl.exp(tl.dot(tl.load(a + tile), tl.load(b + tile))))


def load_an_empty_driver(folder):
    """triton 2 links a launcher against the driver while it compiles."""
    header = Path(triton.__file__).with_name("third_party") / "cuda/include/cuda.h"
    names = set(re.findall(r"\bcu[A-Z]\w+", header.read_text()))
    source = "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)
    command = [
        "gcc",
        "-xc",
        "-",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-o",
        folder / "libcuda.so.1",
    ]
    subprocess.run(command, input=source, text=True, check=True)
    ctypes.CDLL(folder / "libcuda.so.1")


def compile_for(arch):
    by_position = dict(enumerate(SIGNATURE.values()))
    version = tuple(map(int, triton.__version__.split(".")[:2]))
    if version < (2, 2):
        return triton.compile(product, signature=by_position, cc=arch)
    source = triton.compiler.ASTSource(product, by_position if version < (3, 2) else SIGNATURE)
    if version < (3, 0):
        import torch

        torch.cuda.is_available = lambda: True  # which is how triton 2.3 picks its driver
        return triton.compile(source, target=("cuda", arch))
    return triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", arch, 32))


with tempfile.TemporaryDirectory() as scratch:
    os.environ["TRITON_CACHE_DIR"] = scratch
    if triton.__version__.startswith("2."):
        load_an_empty_driver(Path(scratch))
    for arch in sys.argv[1:]:
        code = compile_for(int(arch)).asm
        assert "mma" in code["ptx"]
        assert code["cubin"].startswith(b"\x7fELF")
        print(f"triton {triton.__version__} made {len(code['cubin'])} bytes for sm_{arch}")
assert assemblers == {Path(sys.base_prefix, "bin/ptxas").resolve()}, assemblers
