"""Compiler flags that tie a build to one machine or one torch, in whatever language they are written."""

import re
from collections.abc import Iterator

from pcdet_env.migrate.findings import Finding, by_hand

OLD_STANDARD = re.compile(r"(?<![\w-])--?std[= ](?:c|gnu)\+\+(11|14|0x|1y)\b")
STANDARD_17 = re.compile(r"(?<![\w-])--?std[= ](?:c|gnu)\+\+(?:17|1z)\b|(?:CXX|CUDA)_STANDARD\s+\"?17\b")
ABI = re.compile(r"(?<![\w-])-D ?_GLIBCXX_USE_CXX11_ABI=[01]\b")
_TARGET = r"(?:compute|sm)_\d+a?"
ARCH_VALUE = re.compile(rf"""(?:arch={_TARGET},code=)?\\?["\[]?{_TARGET}(?:,{_TARGET})*(?:\\?"|\])?""")
ARCH_OPTION = re.compile(r"(?<![\w-])--?(?:gencode|generate-code|arch|gpu-architecture|code|gpu-code)")
ARCH = re.compile(rf"{ARCH_OPTION.pattern}(?:=|[ \t]+){ARCH_VALUE.pattern}")
CUDA_ROOT = re.compile(r"/(?:usr/local|opt)/cuda(?:-[\d.]*\d)?(?![\w.-])")
CUDA_FOLDER = re.compile(rf"({CUDA_ROOT.pattern})(?=/(?:include|lib64|lib|bin|targets)\b)")
# The folders that torch's builder adds by itself, for the toolkit, the torch and the Python in use.
SUPPLIED_FOLDER = re.compile(
    rf"(?:{CUDA_ROOT.pattern}(?:/targets/[\w-]+)?/(?:include|lib64|lib)"
    r"|/\S*/(?:site|dist)-packages/torch/(?:lib/)?(?:include(?:/TH|/THC|/torch/csrc/api/include)?|lib)"
    r"|/\S*/include/python\d[\d.]*m?)/?"
)
# What the environment sets, and the failure that a fixed value brings.
VARIABLES = {
    "TORCH_CUDA_ARCH_LIST": "no-kernel-image",
    "CUDA_HOME": "cuda-toolkit-not-found",
    "CUDA_PATH": "cuda-toolkit-not-found",
}


def is_fixed_value(variable: str, value: str) -> bool:
    if variable == "TORCH_CUDA_ARCH_LIST":
        return re.fullmatch(r"[\w.+;, ]+", value) is not None
    return variable in VARIABLES and CUDA_ROOT.match(value) is not None


ADVICE = {
    "cxx17-required": "an old C++ standard: if this compiles code for torch, it needs -std=c++17",
    "cxx11-abi-mismatch": "a fixed C++ ABI: code for torch needs that of torch._C._GLIBCXX_USE_CXX11_ABI",
    "no-kernel-image": "a fixed GPU arch: the environment lists the right ones in TORCH_CUDA_ARCH_LIST",
    "cuda-toolkit-not-found": "a fixed folder: the environment's toolkit is in CUDA_HOME",
}
COMPILER = re.compile(
    r"(?:\S*[/-])?(?:gcc|g\+\+|cc|c\+\+|clang(?:\+\+)?|nvcc)(?:-[\d.]+)?"
    r"|\$[({]?(?:CC|CXX|GCC|NVCC|CUDACXX)[)}]?",
    re.IGNORECASE,
)
# By convention, only compilers and linkers read the variables with these names.
BUILD_VARIABLE = re.compile(r"\w*FLAGS\w*|NVCC|CUDACXX|CXX|CC|INCLUDES?|LIBS|LDLIBS", re.IGNORECASE)
# Options that take the next flag as their value, so that it cannot be removed alone.
PASSES_ON = re.compile(r"-X\w+|--(?:compiler|linker|ptxas)-options")


def unsure(kind: str, at: int) -> Finding:
    return by_hand(kind, at, ADVICE[kind])


def is_for_another_framework(text: str) -> bool:
    """TensorFlow's ops, which many point-cloud projects carry, need TensorFlow's own ABI and standard."""
    return bool(re.search(r"(?i)tensorflow|\bTF_[A-Z]|paddle|mxnet", text)) and "torch" not in text.lower()


def newest_standard(code: str) -> Iterator[Finding]:
    """Cannot be ported: nvcc 11.8 has no C++20."""
    if "torch" in code.lower() and (found := STANDARD_17.search(code)):
        advice = "only for torch 2.13 or newer: it needs C++20, which torch sets if you set no standard"
        yield by_hand("cxx17-required", found.start(), advice)
