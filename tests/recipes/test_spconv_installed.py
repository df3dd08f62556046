"""cumm and spconv as the environments hold them."""

import os
import textwrap

import pytest

from pcdet_env.base import project

RECIPES = project.root() / "recipes"
GPU_ENVIRONMENTS = [pytest.param(name, marks=pytest.mark.full) for name in ("torch21-cu118", "torch113")]


@pytest.mark.parametrize("name", ["cpu", *GPU_ENVIRONMENTS])
def test_sparse_convolution_matches_dense(run_in, name):
    result = run_in(name, "python", RECIPES / "spconv/tests/against_dense.py", "cpu")
    assert result.returncode == 0, result.stderr


def test_import_starts_no_program_in_what_looks_like_a_source_checkout(run_in, prefix_of, tmp_path):
    (site,) = {path.resolve() for path in prefix_of("cpu").glob("lib/python3.*/site-packages")}
    for package in ("cumm", "spconv"):
        (tmp_path / package).symlink_to(site / package)
    (tmp_path / "setup.py").touch()
    script = """
        import subprocess
        import pccm.builder
        subprocess.Popen = pccm.builder.build_pybind = None
        import spconv.utils
        print(spconv.__file__, spconv.utils.CPU_ONLY_BUILD)
    """
    variables = os.environ | {"CUMM_CUDA_VERSION": "11.8", "BOOST_ROOT": "/nonexistent"}
    result = run_in("cpu", "python", "-Bc", textwrap.dedent(script), cwd=tmp_path, env=variables)
    assert result.stdout == f"{tmp_path}/spconv/__init__.py True\n", result.stderr


@pytest.mark.parametrize(
    ("version", "expected"),
    [("2.1.2.post304", [2, 1, 2]), ("1.13.1+cu117", [1, 13, 1]), ("2.10.0a0+git1", [2, 10, 0])],
)
def test_torch_version_is_read(run_in, version, expected):
    script = """
        import importlib.util, runpy, sys, types
        sys.modules["torch"] = types.SimpleNamespace(__version__=sys.argv[1])
        (folder,) = importlib.util.find_spec("spconv").submodule_search_locations
        print(runpy.run_path(f"{folder}/pytorch/constants.py")["PYTORCH_VERSION"])
    """
    result = run_in("cpu", "python", "-c", textwrap.dedent(script), version)
    assert result.stdout == f"{expected}\n", result.stderr


def test_ccimport_builds_a_library_with_only_the_ninja_program(run_in, tmp_path):
    (tmp_path / "add.cc").write_text('extern "C" int add(int a, int b) { return a + b; }')
    script = """
        import ctypes, ccimport
        meta = ccimport.BuildMeta()
        path = ccimport.ccimport(["add.cc"], "add", meta, build_ctype=True, load_library=False)
        print(ctypes.CDLL(path).add(40, 2))
    """
    result = run_in("cpu", "python", "-c", textwrap.dedent(script), cwd=tmp_path)
    assert result.stdout.splitlines()[-1:] == ["42"], result.stderr
