import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.failures.kinds import all_kinds
from pcdet_env.migrate import files

CLONE = Path(__file__).resolve().parents[2]
BUILDER = "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('a', ['a.cu'])\n"
CONTEXT = "#include <ATen/cuda/CUDAContext.h>\n"

CXX = [
    (
        '#define CHECK(x) AT_CHECK(x, "AT_CHECK") // AT_CHECK\n',
        '#define CHECK(x) TORCH_CHECK(x, "AT_CHECK") // AT_CHECK\n',
    ),
    (
        "int n = 1'000; AT_CHECK(c != '\"'); AT_CHECK(n);\n",
        "int n = 1'000; TORCH_CHECK(c != '\"'); TORCH_CHECK(n);\n",
    ),
    ("#include <THC/THC.h>\nextern THCState *state;\nvoid f() {}\n", "void f() {}\n"),
    ("#include <THC/THC.h>\nvoid f(cudaStream_t s) {}\n", CONTEXT + "void f(cudaStream_t s) {}\n"),
    (CONTEXT + '#include "THC/THC.h"\nTHCudaCheck(e);\n', CONTEXT + "C10_CUDA_CHECK(e);\n"),
    (
        "#include <a.h>\nn = THCCeilDiv(a, b);\n",
        "#include <ATen/ceil_div.h>\n#include <a.h>\nn = at::ceil_div(a, b);\n",
    ),
    (
        'AT_DISPATCH_ALL_TYPES(\n  x[0].type(), "f", [&] { g(y.type(), 1); });\n',
        'AT_DISPATCH_ALL_TYPES(\n  x[0].scalar_type(), "f", [&] { g(y.type(), 1); });\n',
    ),
    (
        'AT_DISPATCH_ALL_TYPES_AND(kHalf, p->type(), "f", F);\n',
        'AT_DISPATCH_ALL_TYPES_AND(kHalf, p->scalar_type(), "f", F);\n',
    ),
    (
        '#define _GLIBCXX_USE_CXX11_ABI 0\n#include "/usr/local/cuda-9.0/include/cuda.h"\n',
        "#include <cuda.h>\n",
    ),
]
BUILD = [
    ("a = ['-O2', '-std=c++14', '--std=gnu++11 -g']\n", "a = ['-O2', '-std=c++17', '--std=gnu++17 -g']\n"),
    ("a = ['é', '-D_GLIBCXX_USE_CXX11_ABI=0', '-g']\n", "a = ['é', '-g']\n"),
    ("a = [('_GLIBCXX_USE_CXX11_ABI', 0), ('B', 1)]\n", "a = [('B', 1)]\n"),
    ("a = ['-g', '-gencode', 'arch=compute_61,code=sm_61', '-arch=sm_35']\n", "a = ['-g']\n"),
    ("a = [\n  '-gencode=arch=compute_70,code=sm_70',\n  '-g',  # why\n]\n", "a = [\n  '-g',  # why\n]\n"),
    (
        "a = ['src', '/usr/local/cuda/include', '/home/me/lib/python3.6/site-packages/torch/include']\n",
        "a = ['src']\n",
    ),
    ("if b:\n  a.append('-arch=sm_60')\n  a.append('-arch=sm_61')\n", "if b:\n  pass\n"),
    ("os.environ['TORCH_CUDA_ARCH_LIST'] = '6.0 7.0+PTX'\nb = 1\n", "b = 1\n"),
]
PYTHON = [
    (
        "import numpy as xp\na = xp.int(xp.int32(xp.NaN)), 'xp.int', s.xp.int  # xp.int\n",
        "import numpy as xp\na = int(xp.int32(xp.nan)), 'xp.int', s.xp.int  # xp.int\n",
    ),
    (
        "import numpy as np\ndef f(object): return np.object\n@numba.njit\ndef g(): return np.bool\n",
        "import numpy as np\ndef f(object): return np.object_\n@numba.njit\ndef g(): return np.bool_\n",
    ),
    (
        "'''Doc.'''\nfrom __future__ import annotations\np.add_argument('--local_rank', default=0)\n",
        "'''Doc.'''\nfrom __future__ import annotations\nimport os\n"
        "p.add_argument('--local_rank', '--local-rank', default=int(os.environ.get('LOCAL_RANK', 0)))\n",
    ),
]
PORTED = [
    *(("a.cu", *case) for case in CXX),
    *(("setup.py", BUILDER + old, BUILDER + new) for old, new in BUILD),
    *(("a.py", *case) for case in PYTHON),
    ("a.sh", 'export CUDA_HOME=/usr/local/cuda-10.2\nTORCH_CUDA_ARCH_LIST="6.0;7.0" python setup.py\n',
     "python setup.py\n"),
    ("a.sh", "g++ -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -I/usr/local/cuda/include\n",
     "g++ -std=c++17 -I${CUDA_HOME}/include\n"),
    ("Makefile", "NVCC = /usr/local/cuda-8.0/bin/nvcc\n", "NVCC = $(CUDA_HOME)/bin/nvcc\n"),
    ("CMakeLists.txt", "set(CMAKE_CXX_STANDARD 14)\n", "set(CMAKE_CXX_STANDARD 17)\n"),
]  # fmt: skip
LEFT_ALONE = [
    ("a.cpp", "#ifndef TORCH_CHECK\n#define TORCH_CHECK AT_CHECK\n#endif\n"),
    ("a.cpp", "#ifndef AT_CHECK\n#define AT_CHECK TORCH_CHECK\n#endif\nAT_CHECK(x);\n"),
    ("a.cpp", '/* #include <THC/THC.h> */ auto s = R"(AT_CHECK")"; f(x.device().type(), THRESHOLD);\n'),
    ("setup.py", BUILDER + "a = [f'-D_GLIBCXX_USE_CXX11_ABI={abi}', f'-arch=sm_{n}', 'my/include']\n"),
    ("a.py", "import numpy as np\nnp.int = int\nb = torch.float, x.int()\n"),
    ("a.py", "p.add_argument('--local-rank', '--local_rank')\n"),
    ("a.py", "import spconv.pytorch as spconv\nself.features = spconv.SubMConv3d(1, 1, 3)\n"),
    ("a.sh", "# -std=c++14\nexport TORCH_CUDA_ARCH_LIST=$1\n"),
]
BY_HAND = [
    ("a.py", "import spconv\nfrom spconv.utils import VoxelGenerator\nspconv.SubMConv3d\nx.features = 1\n",
     [2, 3, 4]),
    ("a.cu", "#include <THC/THCBlas.h>\n\f\nTHCudaTensor *t;\n", [1, 3]),
    ("setup.py", BUILDER + "a = ('-arch=sm_60', '-g')\nb = '-D_GLIBCXX_USE_CXX11_ABI=0'\n", [3, 4]),
    ("Makefile", "\nARCH = -gencode arch=compute_30,code=sm_30\n", [2]),
    ("a.py", "import numpy\nprint numpy.int\n", [2]),
]  # fmt: skip


def migrate(*arguments, cwd, status=0):
    command = [sys.executable, "-I", CLONE / "resolver", "migrate", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.parametrize(("name", "old", "new"), PORTED)
def test_ports_and_keeps_line_ends_and_encodings(name, old, new):
    comment = "// Größe\n" if name.endswith(".cu") else "# Größe\n"
    for encoding, end in [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("latin-1", "\r\n"), ("utf-16", "\r\n")]:
        before, after = ((text + comment).replace("\n", end).encode(encoding) for text in (old, new))
        port = files.port_bytes(Path(name), before)
        assert (port.after, port.problems_after) == (after, ())
        assert set(port.kinds) <= set(all_kinds())
        assert not files.port_bytes(Path(name), after).kinds


@pytest.mark.parametrize(("name", "text"), LEFT_ALONE)
def test_leaves_alone(name, text):
    assert files.port_bytes(Path(name), text.encode()) == files.Port(Path(name))


@pytest.mark.parametrize(("name", "text", "lines"), BY_HAND)
def test_reports_what_it_cannot_port(name, text, lines):
    port = files.port_bytes(Path(name), text.encode())
    assert [problem.line for problem in port.problems_after] == lines
    assert not port.kinds


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.sampled_from([["-g"], ["a.cu"], ["-arch=sm_60"], ["-arch", "sm_60"], ["-I/opt/cuda/include"]])
    ),
    st.sampled_from([",", ", ", " ,\n  ", ",  # a, b\n", "  # a, b\n,", ",\r\n"]),
    st.booleans(),
)
def test_a_list_of_flags_loses_exactly_the_unwanted_ones(groups, comma, trailing):
    items = [item for group in groups for item in group]
    before = f"{BUILDER}[{comma.join(map(repr, items))}{comma * (trailing and bool(items))}]\n".encode()
    after = files.port_bytes(Path("setup.py"), before).after or before
    assert ast.literal_eval(ast.parse(after).body[-1].value) == [i for i in items if i in ("-g", "a.cu")]


def test_the_diff_is_what_write_does_and_backups_are_never_replaced(tmp_path):
    lines = (b"AT_CHECK(x);" if n % 130 == 7 or 400 < n < 650 else b"f(%d);" % (n % 9) for n in range(900))
    old = b"\r\n".join([b"extern THCState *state;", b"// \xe9", *lines, b"AT_CHECK(x);"])
    for tree in ("patched", "written"):
        (tmp_path / tree / "my ops").mkdir(parents=True)
        (tmp_path / tree / "my ops/a.cpp").write_bytes(old)
    patched, written = tmp_path / "patched/my ops/a.cpp", tmp_path / "written/my ops/a.cpp"
    patch = migrate("patched", cwd=tmp_path).stdout
    assert patched.read_bytes() == old
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path / "patched", check=True)
    written.chmod(0o750)
    written.with_name("a.cpp.orig").write_text("earlier")
    for _ in range(2):
        migrate(".", "--write", cwd=tmp_path / "written")
    assert written.stat().st_mode & 0o777 == 0o750
    assert {path.name: path.read_bytes() for path in written.parent.iterdir()} == {
        "a.cpp": patched.read_bytes(),
        "a.cpp.orig": b"earlier",
        "a.cpp.orig.1": old,
    }


def test_only_the_users_sources_are_read(tmp_path):
    for name in (
        "a.cu",
        ".git/a.cu",
        "build/a.cu",
        "env/a.cu",
        "env/pyvenv.cfg",
        "clone/resolver/pcdet_env/a.py",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link.cu").symlink_to(tmp_path / "build/a.cu")
    os.mkfifo(tmp_path / "pipe.cu")
    assert list(files.source_files(tmp_path)) == [tmp_path / "a.cu"]
    assert b"pcdet-env itself" in migrate(".", "--write", cwd=tmp_path / "clone", status=1).stderr
    assert b"does not exist" in migrate("absent", cwd=tmp_path, status=1).stderr


@pytest.mark.full
def test_an_old_extension_builds_once_it_is_ported(tmp_path, run_in):
    folder = shutil.copytree(Path(__file__).with_name("old_extension"), tmp_path / "old")
    use = "import torch, doubler; print(doubler.blocks(257))"
    build = f'cd "$0" && python setup.py build_ext -i && python -c "{use}"'
    assert run_in("torch21-cu118", "bash", "-c", build, str(folder)).returncode != 0
    migrate(".", "--write", cwd=folder)
    built = run_in("torch21-cu118", "bash", "-c", build, str(folder))
    assert built.stdout.endswith("\n2\n"), built.stdout + built.stderr
