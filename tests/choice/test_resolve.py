import json
import subprocess
import sys

from pcdet_env.base import project


def resolve(*arguments, stdin=""):
    command = [sys.executable, "-I", project.TEMPLATE / "resolver", "resolve", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def test_json_is_one_object_that_from_reads_back():
    first = resolve("--gpu", "RTX 2080 Ti", "--gpu", "sm_80", "--driver", "470.82.01", "--json")
    answer = json.loads(first.stdout)
    assert {key: value for key, value in answer.items() if key not in ("reasons", "machine")} == {
        "env": "torch21-cu118",
        "torch": "2.1.2",
        "cuda": "11.8",
        "gcc": "11",
        "python": "3.10",
        "archs": ["7.5", "8.0"],
        "fallback": False,
        "rollback": "torch113",
    }
    assert resolve("--from", "-", "--json", stdin=first.stdout).stdout == first.stdout


def test_nothing_fits():
    result = resolve("--gpu", "V100", "--driver", "418.87.01", "--json")
    assert (result.returncode, json.loads(result.stdout)["env"]) == (1, None)
    assert "install driver 450.80.02" in result.stdout


def test_text_names_the_choice_and_why_the_others_lost():
    lines = resolve("--gpu", "H100", "--driver", "550.54.15", "--glibc", "2.35").stdout.splitlines()
    assert "Rollback: torch210-cu129" in lines
    assert "torch113: torch 1.13.1 has no cubin for sm_90." in lines


def test_bad_input_gets_a_message():
    result = resolve("--from", "no such file")
    assert (result.returncode, result.stderr) == (
        1,
        "error: Cannot read no such file: No such file or directory.\n",
    )
