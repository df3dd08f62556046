"""Compiler flags that tie a build to one machine or one torch, in whatever language they are written."""

import re

OLD_STANDARD = re.compile(r"(?<![\w-])--?std[= ](?:c|gnu)\+\+(11|14|0x|1y)\b")
ABI = re.compile(r"(?<![\w-])-D ?_GLIBCXX_USE_CXX11_ABI=[01]\b")
_TARGET = r"(?:compute|sm)_\d+a?"
ARCH_VALUE = re.compile(rf"""(?:arch={_TARGET},code=)?\\?["\[]?{_TARGET}(?:,{_TARGET})*(?:\\?"|\])?""")
ARCH_OPTION = re.compile(r"(?<![\w-])--?(?:gencode|generate-code|arch|gpu-architecture|code|gpu-code)")
ARCH = re.compile(rf"{ARCH_OPTION.pattern}(?:=|[ \t]+){ARCH_VALUE.pattern}")
CUDA_ROOT = re.compile(r"/(?:usr/local|opt)/cuda(?:-[\d.]*\d)?(?![\w.-])")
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
