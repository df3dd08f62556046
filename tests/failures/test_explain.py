import gzip
import io
import json
import re
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.failures import patterns
from pcdet_env.failures.explain import explain_stream, explain_text
from pcdet_env.failures.kinds import all_kinds
from pcdet_env.failures.logtext import Quote

_, *_PARTS = re.split(r"^=== (.+)\n", Path(__file__).with_name("logs.txt").read_text("utf-8"), flags=re.M)
CASES = list(zip(_PARTS[::2], _PARTS[1::2], strict=True))
FAILURES = [case for case in CASES if case[0] != "none"]
NOISE = "[3/90] c++ -I/v/torch/include/THC -D_GLIBCXX_USE_CXX11_ABI=0 -std=c++14 -c a.cpp\n"
THC = "a.cpp:1:10: fatal error: THC/THC.h: No such file or directory"
PREFIXES = [
    "",
    "      ",
    "#12 8.301 ",
    "[rank3]: ",
    "2025-01-02T03:04:05.6789012Z ",
    " │ │ ",
    "3: ",
    "web-1  | ",
]


def answer(log):
    causes = explain_text(log).causes
    return causes[0].id if causes else "none"


def cli(*arguments, **options):
    command = [sys.executable, "-I", Path(__file__).parents[2] / "resolver", "explain", *arguments]
    return subprocess.run(command, capture_output=True, check=False, **options)


@pytest.mark.parametrize(("expected", "log"), CASES, ids=[name for name, _ in CASES])
def test_names_the_cause(expected, log):
    assert answer(log) == expected


def test_every_kind_that_shows_in_logs_has_signatures_and_a_case():
    with_signatures = {signature.kind for signature in patterns.load().signatures}
    assert with_signatures == set(all_kinds()) - {"package-shadowed"}
    assert with_signatures == {name for name, _ in FAILURES}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(CASES), st.sampled_from(PREFIXES), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans()
)
def test_prefixes_colours_and_line_ends_change_nothing(case, prefix, line_end, coloured):
    expected, log = case
    if coloured:
        log = re.sub(r"\w+:", "\x1b[01;31m\x1b[K\\g<0>\x1b[m", log)
    assert answer("".join(prefix + line + line_end for line in log.splitlines())) == expected


@pytest.mark.parametrize("width", [50, 64, 80, 100])
@pytest.mark.parametrize("at_words", [True, False])
def test_wrapping_changes_nothing(width, at_words):
    def wrap(line):
        if at_words:
            return textwrap.wrap(line, width, subsequent_indent="  ", break_long_words=False) or [""]
        return [line[start : start + width] for start in range(0, len(line) or 1, width)]

    wrapped = [
        (name, "".join(f"#4 1.5 {row}\n" for line in log.splitlines() for row in wrap(line)))
        for name, log in FAILURES
    ]
    assert [(name, log) for name, log in wrapped if answer(log) != name] == []


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sampled_from(FAILURES), st.integers(0, 700), st.integers(500, 40_000))
def test_block_size_changes_nothing(case, lines_before, block_size):
    alone = explain_text(case[1]).causes[0]
    log = NOISE * lines_before + case[1] + NOISE * 300
    found = explain_stream(io.BytesIO(log.encode()), block_size).causes[0]
    assert (found.id, found.line, found.evidence) == (alone.id, alone.line + lines_before, alone.evidence)


@settings(derandomize=True, deadline=None)
@given(st.binary(max_size=300))
def test_any_bytes_may_come_before_the_evidence(junk):
    log = b"start" + junk + b"\n" + THC.encode()
    found = explain_stream(io.BytesIO(log)).causes[0]
    assert (found.id, found.line, found.evidence) == ("thc-removed", log.count(b"\n") + 1, THC)


def test_progress_bars_do_not_count_as_lines():
    found = explain_text("one\n 1%\r 2%\r 3%\rFloating point exception\n").causes[0]
    assert (found.line, found.evidence) == (2, "Floating point exception")


def test_an_enormous_line_is_quoted_around_the_evidence():
    (found,) = explain_text("-I x " * 600_000 + THC + " y" * 600_000).causes
    assert THC in found.evidence
    assert len(found.evidence) <= 800


def test_a_caught_exception_ranks_below_the_one_that_ended_the_run():
    log = (
        "ImportError: cannot import name 'VoxelGeneratorV2' from 'spconv.utils' (/v)\n\n"
        "During handling of the above exception, another exception occurred:\n\n"
        "ImportError: libcudart.so.11.0: cannot open shared object file\n"
    )
    assert [cause.id for cause in explain_text(log).causes] == [
        "cuda-runtime-lib-mismatch",
        "spconv-api-mismatch",
    ]


def test_evidence_is_the_error_not_the_source_that_raised_it():
    log = "    raise OSError('CUDA_HOME environment variable is not set. '\n"
    assert explain_text(log + "OSError: CUDA_HOME environment variable is not set.\n").causes[0].line == 2


@pytest.mark.parametrize(
    "error",
    [
        " │ │ a.cc:3:1: error: 'foo' does not name a type",
        'k.cu(7): error: identifier "foo" is undefined',
        "a.o: undefined reference to `foo()'",
        " │ AssertionError: 3 != 4",
    ],
)
def test_first_error_passes_over_the_lines_that_only_report_it(error):
    before = NOISE + "FAILED: a.o\nsubprocess.CalledProcessError: Command 'x' returned 1\n"
    explanation = explain_text(f"{before}{error}\nninja: build stopped\nError:   \u00d7 Script failed\n")
    assert explanation.causes == ()
    assert explanation.first_error == Quote(4, error.strip())


def test_memory_does_not_grow_with_the_log(tmp_path):
    log = tmp_path / "long.log"
    log.write_text(NOISE * 400_000 + THC)
    patterns.load()
    tracemalloc.start()
    with log.open("rb") as file:
        (found,) = explain_stream(file, 1 << 16).causes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.line == 400_001
    assert peak < log.stat().st_size / 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_from_standard_input(encoding):
    kind = all_kinds()["thc-removed"]
    printed = json.loads(cli("--json", input=f"first\n{THC}\n".encode(encoding)).stdout)
    cause = {"id": "thc-removed", "line": 2, "evidence": THC, "cause": kind.cause, "fix": kind.fix}
    assert printed == {"causes": [cause]}


def test_nothing_known_is_an_empty_list(tmp_path):
    (tmp_path / "a.log").write_text("KeyError: 'x'\n")
    assert json.loads(cli("--json", "a.log", cwd=tmp_path).stdout) == {"causes": []}
    assert b"line 1: KeyError: 'x'" in cli("a.log", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("name", "words"), [("absent", b"No such file"), (".", b"directory"), ("a.gz", b"zcat")]
)
def test_unreadable_logs_are_refused(tmp_path, name, words):
    (tmp_path / "a.gz").write_bytes(gzip.compress(THC.encode()))
    done = cli(name, cwd=tmp_path)
    assert done.returncode == 1
    assert words in done.stderr
    assert b"Traceback" not in done.stderr
