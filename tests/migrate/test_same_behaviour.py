"""Generated valid scripts are run before and after migrate, and must do the same."""

import collections.abc
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.migrate.port import port_bytes
from pcdet_env.migrate.project import Project


def ported(name, text):
    port = port_bytes(Path("/nowhere", name), text.encode(), Project())
    assert all(problem.kind for problem in port.problems_after), "the whole file was refused"
    return port.after.decode() or text


def programs(statements, blocks, indent):
    """Sequences of statements, nested in the blocks at each BODY."""

    def nested(inner):
        block = st.builds(
            lambda shape, body: shape.replace("BODY", indent(body)), st.sampled_from(blocks), inner
        )
        return st.lists(block | inner, min_size=1, max_size=3).map("\n".join)

    parts = st.recursive(st.sampled_from(statements), nested, max_leaves=4)
    return st.lists(parts, min_size=2, max_size=4).map("\n".join)


# Functions stand in for the programs, and print the words and variables that they get.
SHELL_START = """\
show() { printf '<%s>' "$@" "${CUDA_HOME-unset}" "${TORCH_CUDA_ARCH_LIST-unset}"; echo; }
nvcc() { printf 'nvcc'; show "$@"; }
"""
SHELL_STATEMENTS = [
    "export CUDA_HOME=/usr/local/cuda",
    "CUDA_HOME='/usr/local/cuda' show prefix",
    "CUDA_HOME=/usr/local/cuda-11.1; show two",
    "CUDA_HOME=/elsewhere",
    "unset CUDA_HOME",
    "read -r CUDA_HOME <<< /typed",
    'export A=1 TORCH_CUDA_ARCH_LIST="6.0;7.0 8.0+PTX" # why',
    "TORCH_CUDA_ARCH_LIST=7.5 \\\n  show continued",
    '[ -z "${CUDA_HOME-}" ] &&\nCUDA_HOME=/usr/local/cuda',
    "show make \\\n    CUDA_HOME=/usr/local/cuda",
    "show 'text\nexport CUDA_HOME=/usr/local/cuda\n' -std=c++11 /usr/local/cuda/include",
    "cat <<END\nexport CUDA_HOME=/usr/local/cuda\nnvcc -std=c++14 -I/usr/local/cuda/include\nEND",
    "nvcc -std=c++11 -I/usr/local/cuda/include \"-L/usr/local/cuda/lib64\" '-I/usr/local/cuda/include'",
    "nvcc a.cu \\\n  -D_GLIBCXX_USE_CXX11_ABI=0 \\\n  -g",
    'nvcc "-D_GLIBCXX_USE_CXX11_ABI=0" -g -D_GLIBCXX_USE_CXX11_ABI=0',
    'nvcc "$(show -std=c++11)" -I/mnt/usr/local/cuda/include',
    'FLAGS="-D_GLIBCXX_USE_CXX11_ABI=0 -std=c++14 -I/usr/local/cuda/include"; nvcc $FLAGS',
    'FLAGS=(-g -D_GLIBCXX_USE_CXX11_ABI=0 -I/usr/local/cuda/include); nvcc "${FLAGS[@]}"',
]
SHELL_BLOCKS = [
    "if true; then\nBODY\nfi",
    "if false; then :; else\nBODY\nfi",
    "for n in 1 2; do\nBODY\ndone",
    "false && {\nBODY\n}",
    "(\nBODY\n)",
    "f() {\nBODY\n}\nf",
    "case a in a)\nBODY\n;; esac",
    "true ||\nBODY",
]


def run_shell(script):
    done = subprocess.run(
        ["bash", "-uc", script], capture_output=True, text=True, env={"PATH": "/usr/bin:/bin"}
    )

    # Only the standard and the ABI are meant to change, and only for the compiler.
    def compiler_line(match):
        line = match[0].replace("<-D_GLIBCXX_USE_CXX11_ABI=0>", "")
        return re.sub(r"<-std=c\+\+1[147]>(?!<(?:unset|/)[^<]*><[^<]*>>)", "<std>", line)

    return done.returncode, re.sub(r"(?m)^nvcc<.*", compiler_line, done.stdout), done.stderr


@settings(derandomize=True, max_examples=100, deadline=None)
@given(programs(SHELL_STATEMENTS, SHELL_BLOCKS, str))
def test_a_shell_script_does_the_same_outside_an_environment(body):
    script = f"{SHELL_START}{body}\nshow end\n"
    before = run_shell(script)
    assert before[0] == 0
    assert run_shell(ported("a.sh", script)) == before


def test_a_ported_shell_script_follows_the_environment():
    script = f"{SHELL_START}export CUDA_HOME=/opt/cuda TORCH_CUDA_ARCH_LIST=3.5\nnvcc -I/opt/cuda/include\n"
    environment = {"PATH": "/usr/bin:/bin", "CUDA_HOME": "/my env", "TORCH_CUDA_ARCH_LIST": "8.0;9.0"}
    output = subprocess.check_output(["bash", "-c", ported("a.sh", script)], text=True, env=environment)
    assert output == "nvcc<-I/my env/include></my env><8.0;9.0>\n"


PYTHON_START = "import numpy as np, collections\nclass Own: int = float = 'own'; Mapping = 0\n"
PYTHON_STATEMENTS = [
    "show(np.int, np.float)",
    "show(f'{np.int=}', 'np.int')",
    "show([np.int for np in [Own]], [x for x in [np.int]])",
    "show((lambda np=np.int: np)(), (lambda int: (np.int, int))(7))",
    "np = Own",
    "import numpy as np",
    "np.float = 'patched'",
    "setattr(np, 'int', 'set')",
    "int = 'mine'",
    "from math import pi as float",
    "show((int := 3))",
    "def rebind():\n    global np\n    np = Own\nrebind()",
    "show(collections.Mapping)",
    "collections = Own",
    "from collections import Sized, deque; show(Sized, deque)",
    "if not show: from collections import deque, Sized",
]
PYTHON_BLOCKS = [
    "def f():\nBODY\nf()",
    "def g(np):\nBODY\ng(Own)",
    "class C:\nBODY",
    "if True:\nBODY",
    "for _ in 'ab':\nBODY",
    "try:\nBODY\nexcept AttributeError:\n    show('missing')",
]


def run_python(program):
    """Runs it beside libraries that still have the old names, where both versions are valid."""
    old = {"numpy": {"int": int, "float": float}, "collections": vars(collections) | vars(collections.abc)}
    modules = {name: types.SimpleNamespace(**names) for name, names in old.items()}

    def importer(name, _globals=None, _locals=None, fromlist=(), level=0):
        return sys.modules[name] if fromlist and name not in modules else modules[name.partition(".")[0]]

    shown = []
    builtins = __builtins__ | {"__import__": importer, "show": lambda *values: shown.append(values)}
    try:
        exec(program, {"__builtins__": builtins, "__name__": "script"})
    except NameError as error:  # a local name that is read before it is set
        shown.append(type(error))
    return repr(shown)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(programs(PYTHON_STATEMENTS, PYTHON_BLOCKS, lambda body: textwrap.indent(body, "    ")))
def test_a_python_script_computes_the_same(body):
    program = f"{PYTHON_START}{body}\nshow(np.int, np.float)\n"
    assert run_python(ported("a.py", program)) == run_python(program)
