"""Recipes that do not need each other are built side by side."""

import os
import re
from pathlib import Path

import pexpect

DEFAULT = "torch21-cu118"


def before(clone, **scripts):
    for recipe, script in scripts.items():
        (clone.root / "recipes" / recipe / "before.sh").write_text(script)


def test_two_recipes_run_at_once_and_the_log_says_whose_each_line_is(clone, tmp_path):
    os.mkfifo(meeting := tmp_path / "meeting")
    before(
        clone,
        answer=f"timeout 100 sh -c 'echo > {meeting}'; echo said by answer",
        extra=f"timeout 100 cat {meeting}; echo said by extra",
    )
    log = Path(re.search(r"Log: (\S+)", clone.build(DEFAULT, MAX_JOBS=2))[1]).read_text()
    for recipe in ("answer", "extra"):
        headings = re.findall("==> (.*) <==", log.rpartition(f"said by {recipe}")[0])
        assert headings[-1] == f"Building {recipe}"


def test_one_job_means_one_recipe_at_a_time(clone, tmp_path):
    alone = f"mkdir {tmp_path}/running; sleep 2; rmdir {tmp_path}/running"
    before(clone, answer=alone, extra=alone)
    clone.build(DEFAULT, MAX_JOBS=1)


def test_a_recipe_waits_for_one_that_it_needs(clone):
    before(clone, answer="sleep 2", extra="$PYTHON -c 'import answer'")
    clone.edit("recipes/extra/recipe.yaml", "build:", "requirements: {host: [python, answer]}\nbuild:")
    clone.run("lock", DEFAULT)
    assert "Building extra: done" in clone.build(DEFAULT, MAX_JOBS=8)


def test_a_failure_ends_the_others_and_gives_the_terminal_back(clone, tmp_path):
    os.mkfifo(meeting := tmp_path / "meeting")
    failing = f"cat {meeting}; echo 'a.cu(3): error: the real one'; exit 1"
    before(clone, answer=f"echo > {meeting}; sleep 600", extra=failing)
    program, *arguments = clone.command("build-all", DEFAULT, "--gpu", "8.6")
    env = clone.env | {"MAX_JOBS": "2", "TERM": "xterm"}
    with pexpect.spawn(program, arguments, env=env, encoding="utf-8", timeout=120) as terminal:
        output = terminal.read()
    assert terminal.exitstatus == 1
    assert "Building extra failed" in output and "the real one" in output and "answer failed" not in output
    hide_cursor, show_cursor = "\x1b[?25l", "\x1b[?25h"
    assert 0 <= output.rindex(hide_cursor) < output.rindex(show_cursor) < output.index("error: Building")
