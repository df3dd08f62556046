"""doctor, on the built environments and on overlays of them that are really broken."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pcdet_env.checkout.attachments import attach

RESOLVER = Path(__file__).parents[2] / "resolver"
# As few of torch's headers as will do: the usual ones take a minute to compile.
MODULE = """
#include <Python.h>
#include <c10/core/Device.h>
#ifdef __CUDACC__
__global__ void mark(int* out) { *out = 1; }
#endif
int index_of(const char* name, int type) {
  return c10::Device(name).index() + c10::Device(c10::DeviceType(type), type).index();
}
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME() { return PyModule_Create(&definition); }
"""
FLAGS = """
import shlex, sysconfig, torch
root, abi = torch.__path__[0], int(torch._C._GLIBCXX_USE_CXX11_ABI)
print(shlex.join([f"-I{root}/include", f"-I{sysconfig.get_path('include')}", f"-L{root}/lib", "-lc10",
                  f"-D_GLIBCXX_USE_CXX11_ABI={abi}"]))
"""


@pytest.fixture(scope="module")
def python_of(run_in):
    return lambda name: Path(run_in(name, "python", "-c", "import sys; print(sys.executable)").stdout.strip())


@pytest.fixture
def build(run_in, tmp_path):
    def compile_module(
        environment, target, *flags, compiler=("x86_64-conda-linux-gnu-g++", "-fPIC", "-xc++")
    ):
        source = tmp_path / "module.cu"
        source.write_text(MODULE.replace("NAME", target.stem))
        torch_flags = shlex.split(run_in(environment, "python", "-c", FLAGS).stdout)
        command = [*compiler, "-std=c++17", "-shared", source, *torch_flags, *flags, "-o", target]
        done = run_in(environment, *command)
        assert done.returncode == 0, done.stderr

    return compile_module


def pip_install(env, *packages):
    command = [env.python, "-m", "pip", "install", "--no-deps", "--ignore-installed", *packages]
    subprocess.run(command, check=True)


@pytest.mark.parametrize(
    "name", ["cpu", *(pytest.param(name, marks=pytest.mark.full) for name in ("torch21-cu118", "torch113"))]
)
def test_our_own_environments_pass(run_in, name):
    done = run_in(name, sys.executable, "-I", RESOLVER, "doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a convolution runs" in done.stdout
    assert "7 compiled modules import" in done.stdout


def test_several_faults_at_once_are_each_named(doctor, overlay, build, cpu_python, tmp_path):
    env = overlay(cpu_python)
    build("cpu", env.site / "sound.so")
    build("cpu", env.site / "forced.so", "-U_GLIBCXX_USE_CXX11_ABI", "-D_GLIBCXX_USE_CXX11_ABI=0")
    env.register("spconv-cu120", "2.3.6")
    (tmp_path / "here/pcdet/ops/iou3d_nms").mkdir(parents=True)
    (tmp_path / "here/pcdet/__init__.py").write_text("from .version import __version__\n")
    verdict = doctor("--python", env.python, CXXFLAGS="-D_GLIBCXX_USE_CXX11_ABI=0")
    assert verdict.faults == [
        ("C++ ABI", "cxx11-abi-mismatch"),
        ("spconv", "spconv-wrong-variant"),
        ("ops", "ops-not-built"),
        ("gcc", "cxx11-abi-mismatch"),
    ]
    assert "forced.so was built with _GLIBCXX_USE_CXX11_ABI=0" in verdict.line("C++ ABI")["detail"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("built_in", "version", "used_in"),
    [("torch113", "1.13.1", "torch21-cu118"), ("torch21-cu118", "2.1.2", "torch113")],
)
def test_an_extension_built_against_the_other_torch(
    doctor, overlay, build, python_of, built_in, version, used_in
):
    env = overlay(python_of(used_in))
    build(built_in, env.site / "stale.so")
    verdict = doctor("--python", env.python)
    assert verdict.faults == [("C++ ABI", "torch-abi-mismatch")]
    assert f"stale.so was built for torch {version}" in verdict.line("C++ ABI")["detail"]


@pytest.mark.full
def test_an_extension_without_the_cards_arch(doctor, overlay, build, python_of):
    env = overlay(python_of("torch21-cu118"))
    nvcc = ("nvcc", "-Xcompiler=-fPIC", "-cudart=shared")
    build("torch21-cu118", env.site / "pascal.so", "-gencode=arch=compute_61,code=sm_61", compiler=nvcc)
    build(
        "torch21-cu118", env.site / "portable.so", "-gencode=arch=compute_61,code=compute_61", compiler=nvcc
    )

    def lines(driver):
        checks = doctor("--python", env.python, "--gpu", "RTX 3090", "--driver", driver).report["checks"]
        ours = (line for line in checks if line["check"] == "archs" and str(env.site) in line["detail"])
        return [(line["status"], line["id"]) for line in ours]

    assert lines("535.104") == [("fault", "no-kernel-image"), ("warning", None)]
    assert lines("470.82") == [("fault", "no-kernel-image"), ("fault", "driver-too-old")]


@pytest.mark.full
def test_spconv_236_under_numpy_2(doctor, overlay, cpu_python):
    env = overlay(cpu_python)
    pip_install(env, "spconv==2.3.6", "cumm==0.4.11")
    assert doctor("--python", env.python).faults == [("spconv", "spconv-numpy2-fpe")]


@pytest.mark.full
def test_two_spconv_variants(doctor, overlay, cpu_python):
    env = overlay(cpu_python)
    pip_install(env, "spconv-cu118==2.3.8")
    pip_install(env, "spconv==2.3.8")
    verdict = doctor("--python", env.python)
    assert verdict.faults == [("spconv", "spconv-wrong-variant")]
    assert "spconv 2.3.8, spconv-cu118 2.3.8" in verdict.line("spconv")["detail"]


@pytest.mark.full
def test_a_shell_that_spoils_a_good_environment(doctor, python_of, cpu_python, tmp_path):
    python = python_of("torch21-cu118")
    (tmp_path / "system").mkdir()
    shutil.copy(python.parents[1] / "lib/libcudart.so.11.0", tmp_path / "system")
    too_new = str(cpu_python.with_name("x86_64-conda-linux-gnu-gcc"))
    verdict = doctor("--python", python, CC=too_new, LD_LIBRARY_PATH=str(tmp_path / "system"))
    assert ("nvcc", "gcc-too-new") in verdict.faults
    assert verdict.line("LD_LIBRARY_PATH")["id"] == "cuda-runtime-lib-mismatch"
    verdict = doctor("--python", python, CUDA_HOME=f":{python.parents[1]}")
    assert verdict.faults == [("nvcc", "cuda-toolkit-not-found")]


def test_an_attached_checkouts_stale_ops_are_no_fault(doctor, overlay, build, cpu_python, tmp_path):
    env, checkout = overlay(cpu_python), tmp_path / "here"
    ops = checkout / "pcdet/ops/iou3d_nms"
    ops.mkdir(parents=True)
    (checkout / "pcdet/__init__.py").touch()
    (checkout / "pcdet/version.py").touch()
    build("cpu", ops / "iou3d_nms_cuda.so", "-U_GLIBCXX_USE_CXX11_ABI", "-D_GLIBCXX_USE_CXX11_ABI=0")
    before = doctor("--python", env.python)
    assert before.faults == [("C++ ABI", "cxx11-abi-mismatch"), ("ops", "cxx11-abi-mismatch")]
    attach(env.site, checkout)
    assert doctor("--python", env.python).faults == []
