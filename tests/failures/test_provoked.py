"""explain, on what the real tools print when they are made to fail."""

import subprocess
import sys

import pytest

from pcdet_env.failures.explain import explain_text

TORCH_PATHS = "from torch.utils.cpp_extension import include_paths; print(*include_paths())"
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="k", ext_modules=[CUDAExtension("k", ["k.cu"])], cmdclass={"build_ext": BuildExtension})
"""
KERNEL = "__global__ void mark(int* out) { *out = 1; }\n"


def causes_of(done):
    assert done.returncode
    return [cause.id for cause in explain_text(done.stdout + done.stderr).causes]


@pytest.fixture(scope="module")
def includes(run_in):
    return [f"-I{folder}" for folder in run_in("cpu", "python", "-c", TORCH_PATHS).stdout.split()]


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        ("#include <THC/THC.h>", [], ["thc-removed"]),
        ("#include <cuda_runtime_api.h>", ["-nostdinc"], ["cuda-toolkit-not-found"]),
        ('#include <c10/util/Exception.h>\nvoid f() { AT_CHECK(true, "x"); }', [], ["at-check-removed"]),
        ("#include <ATen/ATen.h>", ["-std=c++14", "-Wfatal-errors"], ["cxx17-required"]),
        ("int x;", ["-S", "-o", "/dev/full"], ["no-space-left"]),
        ("int f() { return missing; }", [], []),
    ],
)
def test_gcc(cpu_python, includes, tmp_path, source, flags, expected):
    (tmp_path / "a.cpp").write_text(source + "\n")
    compiler = cpu_python.with_name("x86_64-conda-linux-gnu-g++")
    command = [compiler, "-fdiagnostics-color=always", "-c", "a.cpp", *includes, *flags]
    assert causes_of(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)) == expected


def test_a_compiler_that_is_killed(cpu_python, tmp_path):
    (tmp_path / "a.cpp").write_text("int x;\n")
    compiler = cpu_python.with_name("x86_64-conda-linux-gnu-g++")
    command = [compiler, "-wrapper", "sh,-c,kill -9 $$", "-c", "a.cpp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Killed signal" in done.stderr
    # gcc names the wrapper where it would name cc1plus.
    assert causes_of(done) == ["compiler-oom"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import numpy; numpy.float", "numpy-alias-removed"),
        ("import spconv; spconv.SparseModule", "spconv-api-mismatch"),
        ("from spconv.utils import VoxelGenerator", "spconv-api-mismatch"),
        ("import argparse; argparse.ArgumentParser().parse_args(['--local-rank=0'])", "local-rank-argument"),
        ("import torch; torch.ones(1).cuda()", "torch-cpu-only"),
        (
            "import io, numpy, torch; file = io.BytesIO(); torch.save(numpy.float64(1), file); file.seek(0); "
            "torch.load(file, weights_only=True)",
            "torch-load-weights-only",
        ),
    ],
)
def test_python(run_in, code, expected):
    assert causes_of(run_in("cpu", "python", "-c", code)) == [expected]


def test_pip_without_torch(tmp_path):
    (tmp_path / "setup.py").write_text(SETUP)
    command = [sys.executable, "-m", "pip", "wheel", "--no-index", "--no-build-isolation", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert causes_of(done) == ["torch-missing-at-build"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["CUDA_HOME=:/usr/local/cuda"], "cuda-toolkit-not-found"),
        (["TORCH_CUDA_ARCH_LIST=12.0"], "unsupported-gpu-arch"),
        (["NVCC_APPEND_FLAGS=-gencode=arch=compute_120,code=sm_120"], "unsupported-gpu-arch"),
        (["TORCH_CUDA_ARCH_LIST=", "CUDA_VISIBLE_DEVICES="], "no-gpu-at-build"),
        (["CC={cpu}-gcc", "NVCC_PREPEND_FLAGS="], "gcc-too-new"),
    ],
)
def test_pip_building_a_cuda_extension(run_in, cpu_python, tmp_path, settings, expected):
    (tmp_path / "setup.py").write_text(SETUP)
    (tmp_path / "k.cu").write_text(KERNEL)
    variables = [setting.format(cpu=cpu_python.with_name("x86_64-conda-linux-gnu")) for setting in settings]
    pip = ["python", "-m", "pip", "wheel", "--no-index", "--no-build-isolation", "-w", tmp_path, tmp_path]
    assert causes_of(run_in("torch21-cu118", "env", *variables, *pip))[:1] == [expected]
