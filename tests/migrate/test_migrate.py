import ast
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.migrate import files, port
from pcdet_env.migrate.findings import edit
from pcdet_env.migrate.project import Project
from pcdet_env.migrate.summary import CHANGES

CLONE = Path(__file__).resolve().parents[2]
BUILDER = "import os\nfrom torch.utils.cpp_extension import CUDAExtension\n"
USE = "CUDAExtension('a', ['a.cu'], extra_compile_args={'nvcc': a})\n"
ATEN = "#include <ATen/ATen.h>\n"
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
    (ATEN + "#include <THC/THC.h>\nextern THCState *state;\nvoid f() {}\n", ATEN + "void f() {}\n"),
    (
        CONTEXT + "#include <THC/THC.h>\nint f() { THCudaFree(state, p); return THCCeilDiv(1, 2); }\n",
        CONTEXT + "#include <c10/cuda/CUDACachingAllocator.h>\n#include <ATen/ceil_div.h>\n"
        "int f() { c10::cuda::CUDACachingAllocator::raw_delete(p); return at::ceil_div(1, 2); }\n",
    ),
    (
        "#ifdef A\n#include <ATen/ceil_div.h>\n#endif\n#include <a.h>\nint n = THCCeilDiv(1, 2);\n",
        "#ifdef A\n#include <ATen/ceil_div.h>\n#endif\n#include <ATen/ceil_div.h>\n#include <a.h>\n"
        "int n = at::ceil_div(1, 2);\n",
    ),
    (
        "void f() { THCState *s = at::globalContext().lazyInitCUDA(); }\n",
        "void f() { at::globalContext().lazyInitCUDA(); }\n",
    ),
    (
        "#include <map>\nuint8_t n; float x = FLT_MAX;\n",
        "#include <cfloat>\n#include <cstdint>\n#include <map>\nuint8_t n; float x = FLT_MAX;\n",
    ),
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
        '#define _GLIBCXX_USE_CXX11_ABI 0\n#include "/usr/local/cuda-9.0/include/cuda.h"\n' + ATEN,
        "#include <cuda.h>\n" + ATEN,
    ),
]
BUILD = [
    ("a = ['é', '-D_GLIBCXX_USE_CXX11_ABI=0', '-g']\n", "a = ['é', '-g']\n"),
    ("a = [('_GLIBCXX_USE_CXX11_ABI', 0), ('B', 1)]\n", "a = [('B', 1)]\n"),
    ("a = ['-g', '-gencode', 'arch=compute_61,code=sm_61', '-arch=sm_35']\n", "a = ['-g']\n"),
    ("a = [\n  '-gencode=arch=compute_70,code=sm_70',\n  '-g',  # why\n]\n", "a = [\n  '-g',  # why\n]\n"),
    (
        "a = ['src', '/usr/local/cuda/include', '/home/me/lib/python3.6/site-packages/torch/include']\n",
        "a = ['src']\n",
    ),
    ("a = []\nif b:\n  a.append('-arch=sm_60')\n  a.append('-arch=sm_61')\n", "a = []\nif b:\n  pass\n"),
    ("os.environ['CUDA_HOME'] = '/opt/cuda'\n", "os.environ.setdefault('CUDA_HOME', '/opt/cuda')\n"),
    (
        "r = 'c'\na = ['-I{}'.format(r + '/inc'), f'-I{r}/inc', '-I', r, '-I/abs', '-I' + unknown]\n",
        "r = 'c'\na = [\"-I\" + os.path.abspath(r + '/inc'), \"-I\" + os.path.abspath(f'{r}/inc'), '-I', "
        "os.path.abspath(r), '-I/abs', '-I' + unknown]\n",
    ),
]
PYTHON = [
    (
        "import numpy as xp\na = xp.int(xp.int32(xp.NaN)), 'xp.int', s.xp.int  # xp.int\n",
        "import numpy as xp\na = int(xp.int32(xp.nan)), 'xp.int', s.xp.int  # xp.int\n",
    ),
    (
        "import numba, numpy as np\ndef f(object): x.astype(np.object)\n"
        "@numba.njit\ndef g(): return np.bool\n",
        "import numba, numpy as np\ndef f(object): x.astype(np.object_)\n"
        "@numba.njit\ndef g(): return np.bool_\n",
    ),
    (
        "import numpy as np\ndef f(np, int): np.int\nclass A:\n  np = 1\n  def g(self): np.int\n",
        "import numpy as np\ndef f(np, int): np.int\nclass A:\n  np = 1\n  def g(self): int\n",
    ),
    (
        "import collections\nif a:\n  from collections import Set as S, deque\ncollections.Mapping\n",
        "import collections.abc\nif a:\n  from collections import deque\n"
        "  from collections.abc import Set as S\ncollections.abc.Mapping\n",
    ),
    (
        "import yaml as y\ny.load(f), y.load(f, L), y.load(*a), json.load(f)\n",
        "import yaml as y\ny.load(f, Loader=y.FullLoader), y.load(f, L), y.load(*a), json.load(f)\n",
    ),
    (
        "import torch\nfrom torch._six import inf, string_classes\nif torch._six.PY3: pass\n",
        "import torch\nfrom math import inf\nstring_classes = (str, bytes)\nif True: pass\n",
    ),
    (
        "'''Doc.'''\nfrom __future__ import annotations\np.add_argument('--local_rank', default=0)\n",
        "'''Doc.'''\nfrom __future__ import annotations\nimport os\n"
        "p.add_argument('--local_rank', '--local-rank', default=int(os.environ.get('LOCAL_RANK', 0)))\n",
    ),
]
PORTED = [
    *(("a.cu", *case) for case in CXX),
    *(("setup.py", BUILDER + old + USE, BUILDER + new + USE) for old, new in BUILD),
    *(("a.py", *case) for case in PYTHON),
    ("a.sh", 'export CUDA_HOME=/usr/local/cuda-10.2\nTORCH_CUDA_ARCH_LIST="6.0;7.0" python setup.py\n',
     'export CUDA_HOME="${CUDA_HOME:-/usr/local/cuda-10.2}"\n'
     'TORCH_CUDA_ARCH_LIST="${TORCH_CUDA_ARCH_LIST:-"6.0;7.0"}" python setup.py\n'),
    ("a.sh", "g++ -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 -I/usr/local/cuda/include\n",
     'g++ -std=c++17 -I"${CUDA_HOME:-/usr/local/cuda}"/include\n'),
    ("Makefile", "NVCC = /usr/local/cuda-8.0/bin/nvcc\n",
     "NVCC = $(or $(CUDA_HOME),/usr/local/cuda-8.0)/bin/nvcc\n"),
    ("Makefile", "a:\n\t$(CXX) -D_GLIBCXX_USE_CXX11_ABI=0 -std=c++11 a.cc\n",
     "a:\n\t$(CXX) -std=c++17 a.cc\n"),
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
    ("a.h", "template <typename T> __host__ inline T THCCeilDiv(T a, T b);\nint n = THCCeilDiv(1, 2);\n"),
    ("a.cu", "void THCudaCheck(int e) {}\nvoid f() { THCudaCheck(1); my::THCRoundUp(1); x.AT_CHECK(); }\n"),
    ("a.cu", "#if TORCH_VERSION_MAJOR < 2\n#include <THC/THC.h>\nvoid f() { AT_CHECK(1); }\n#endif\n"),
    ("a.cu", "int f(int (*THCRoundUp)(int, int), int AT_CHECK) { return THCRoundUp(1, AT_CHECK); }\n"),
    ("a.cu", "#include <map>\ntypedef unsigned char uint8_t;\nuint8_t n;\n"),
    ("a.py", "import numpy as np\nnp.float = np.float32\nnp.zeros(1, np.float)\n"),
    ("a.py", "import numpy as np\ntry: np.int\nexcept AttributeError: pass\nhasattr(np, 'str') and np.str"),
    ("a.py", "try:\n  from spconv.pytorch import SubMConv3d\nexcept:\n  from spconv import SubMConv3d\n"),
    ("a.py", "try:\n  from collections.abc import Set\nexcept ImportError:\n  from collections import Set"),
    ("a.sh", 'if [ -z "$CUDA_HOME" ]; then\nexport CUDA_HOME=/usr/local/cuda\nfi\necho -std=c++11\n'),
    ("a.sh", "g++ -std=c++11 -D_GLIBCXX_USE_CXX11_ABI=0 op.cc -ltensorflow_framework\n"),
    ("a.sh", "# -std=c++14\nexport TORCH_CUDA_ARCH_LIST=$1\n"),
]
BY_HAND = [
    ("a.py", "import spconv\nfrom spconv.utils import VoxelGenerator\nspconv.SubMConv3d\nx.features = 1\n",
     [2, 3, 4]),
    ("a.cu", "#include <THC/THCBlas.h>\n\f\nTHCudaTensor *t;\n", [1, 3]),
    ("setup.py", BUILDER + "a = ('-arch=sm_60', '-g')\nb = '-D_GLIBCXX_USE_CXX11_ABI=0'\n", [3, 4]),
    ("Makefile", "\nARCH = -gencode arch=compute_30,code=sm_30\n", [2]),
    ("a.cu", "#include <a.h>\n#ifdef GPU\nvoid f() { THCudaCheck(e); }\n#endif\n", [3]),
    ("a.cu", "extern THCState *state;\nvoid f() {\nTHCudaMalloc(state, &p, 4); }\n", [1, 3]),
    ("a.cu", 'struct A { int type(); };\nvoid f(A a) { AT_DISPATCH_ALL_TYPES(a.type(), "f", F); }\n', [2]),
    ("a.py", "import numpy as np\nisinstance(x, np.bool)\nf'{np.int=}'\nlambda str: np.str(1)\n", [2, 3, 4]),
    ("setup.py", BUILDER + "a = ['-g', '-arch=sm_60']\nprint(a[1])\n" + USE, [3]),
    ("setup.py", BUILDER + "a = ['-Xcompiler', '-D_GLIBCXX_USE_CXX11_ABI=0']\n" + USE, [3]),
    ("setup.py", BUILDER + "run(['nvcc', '-arch=sm_60'])\nflags.remove('-std=c++14')\n", [3, 4]),
    ("setup.py", BUILDER + "a = ['-std=c++17']\n" + USE, [3]),
    ("setup.py", BUILDER + "a = ['-arch=sm_60', f'-arch=sm_{n}']\n" + USE, [3]),
    ("setup.py", BUILDER + "a = ['-idirafter', '/opt/cuda/include']\n" + USE, [3]),
    ("a.sh", "CUDA_HOME=/opt/cuda\nrm -r $CUDA_HOME/doc\nenv TORCH_CUDA_ARCH_LIST=7.0 make\n", [1, 3]),
    ("a.sh", "cp cudnn.h /usr/local/cuda/include\nsed -i 's/ -std=c++11//' f\n", [1, 2]),
    ("a.sh", "CUDA_HOME=/opt/cuda-10 make\nCUDA_HOME=/opt/cuda-11 make\n", [1, 2]),
    ("Makefile", "FLAGS = $(filter-out -std=c++11,$(A))\nclean:\n\trm /opt/cuda/lib64/a.so\n", [1, 3]),
    ("CMakeLists.txt", 'if(A STREQUAL "-std=c++11")\nendif()\n#[[\n-std=c++11 ]]\n', [1]),
    ("a.py", "import numpy\nprint numpy.int\n", [2]),
]  # fmt: skip


def ported(name, data):
    return port.port_bytes(Path("/nowhere", name), data, Project())


def in_tree(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return {str(each.path.relative_to(folder)): each for each in files.port_all(folder)}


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
        result = ported(name, before)
        assert (result.after, result.problems_after) == (after, ())
        assert set(result.kinds) <= set(CHANGES)
        assert not ported(name, after).kinds


@pytest.mark.parametrize(("name", "text"), LEFT_ALONE)
def test_leaves_alone(name, text):
    result = ported(name, text.encode())
    assert (result.kinds, result.problems_after) == ((), ())


@pytest.mark.parametrize(("name", "text", "lines"), BY_HAND)
def test_reports_what_it_cannot_port(name, text, lines):
    result = ported(name, text.encode())
    assert ([problem.line for problem in result.problems_after], result.kinds) == (lines, ())


def test_a_problem_has_its_line_both_before_and_after_the_edits():
    result = ported("setup.py", f"{BUILDER}a = [\n'-arch=sm_60',\n'-std=gnu++14',\n]\n{USE}".encode())
    assert b"[\n'-std=gnu++17',\n]" in result.after
    [before], [after] = result.problems_before, result.problems_after
    assert (before.line, after.line, "C++20" in after.advice) == (5, 4, True)


def test_what_other_files_define_is_respected(tmp_path):
    results = in_tree(
        tmp_path,
        {
            "inc/own.h": "inline int THCCeilDiv(int a, int b) { return a; }\n",
            "inc/fragment.h": "int m = THCCeilDiv(1, 2);\n",
            "uses_own.cu": '#include "own.h"\nint n = THCCeilDiv(1, 2);\n',
            "uses_torch.cu": "int n = THCCeilDiv(1, 2);\n",
            "patch.py": "import numpy\nnumpy.float = numpy.float32\n",
            "patched.py": "import numpy as np\nnp.float\n",
            "lib/__init__.py": "",
            "lib/spconv/__init__.py": "",
            "lib/relative.py": "from . import spconv\nx.features = spconv.SparseConv3d\n",
            "bundled.py": "from lib import spconv\nx.features = spconv.SparseConv3d\n",
            "installed.py": "from lib.spconv_utils import spconv\nx.features = 1\n",
        },
    )
    assert {name for name, each in results.items() if each.kinds} == {"uses_torch.cu"}
    reported = {name for name, each in results.items() if each.problems_before}
    assert reported == {"inc/fragment.h", "patched.py", "installed.py"}


def test_a_file_that_is_too_deep_or_too_wide_stops_only_itself(tmp_path):
    use = "import numpy as np\nx = np.int\n"
    deep = use + "if a: pass\n" + "elif a: pass\n" * 7000
    results = in_tree(tmp_path, {"a.py": use, "deep.py": deep, "wide.cu": "AT_CHECK(x);" * 9000})
    assert [name for name, each in results.items() if each.kinds] == ["a.py"]
    assert "nested too deeply" in results["deep.py"].problems_before[0].advice
    assert "a line has over" in results["wide.cu"].problems_before[0].advice


@pytest.mark.parametrize(
    ("name", "text"), [("a.py", "f(1)\n"), ("a.sh", "a=$(f 1)\n"), ("a.cu", "int a = f(1);\n")]
)
def test_a_result_that_does_not_parse_is_never_offered(monkeypatch, name, text):
    def faulty_rule(file):
        return [edit("thc-removed", (at, at + 1), ")))") for at in [file.text.find("1")] if at >= 0]

    language = replace(port.language_of(name), rules=faulty_rule)
    monkeypatch.setattr(port, "language_of", lambda name: language)
    result = ported(name, text.encode())
    assert not result.kinds
    assert "would break its syntax" in result.problems_before[0].advice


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
    before = (
        f"{BUILDER}a = [{comma.join(map(repr, items))}{comma * (trailing and bool(items))}]\n{USE}".encode()
    )
    after = ported("setup.py", before).after or before
    assert ast.literal_eval(ast.parse(after).body[-2].value) == [i for i in items if i in ("-g", "a.cu")]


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
