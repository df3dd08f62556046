import os

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

os.environ["TORCH_CUDA_ARCH_LIST"] = "3.0;5.0"

setup(
    name="doubler",
    cmdclass={"build_ext": BuildExtension},
    ext_modules=[
        CUDAExtension(
            "doubler",
            ["doubler.cu"],
            include_dirs=["/usr/local/cuda-10.1/include"],
            extra_compile_args={
                "cxx": ["-std=c++14", "-D_GLIBCXX_USE_CXX11_ABI=0"],
                "nvcc": [
                    "-std=c++14",
                    "-D_GLIBCXX_USE_CXX11_ABI=0",
                    "-gencode",
                    "arch=compute_30,code=sm_30",
                ],
            },
        )
    ],
)
