"""After every fault the last environment still works, the message names the cause, and a rerun recovers."""

import os
import shutil
import signal
import threading
from contextlib import suppress

import psutil
import pytest

DEFAULT = "torch21-cu118"
STAGES = ["Building answer", "Testing answer", f"Installing {DEFAULT}", f"Checking {DEFAULT}"]


def recovers(clone, value):
    assert clone.answer() == 42
    clone.build(DEFAULT)
    assert clone.answer() == value


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_at_every_stage(built, how):
    built.change_answer(100 + how)
    for stage in STAGES:
        with built.start_build(DEFAULT) as process:
            assert any(line.startswith(stage) for line in process.stdout)
            (os.kill if how == signal.SIGKILL else os.killpg)(process.pid, how)
            assert "Traceback" not in process.stdout.read()
        assert process.returncode in (-signal.SIGKILL, 130)
        assert built.answer() == 42
    recovers(built, 100 + how)
    assert len(list(built.root.glob(".pcdet-env/builds/*"))) == 2
    assert not list(built.root.glob(".pcdet-env/scratch/*"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_leaves_no_compiler_running(clone, tmp_path, how):
    started = tmp_path / "started"
    os.mkfifo(started)
    (clone.root / "recipes/answer/before.sh").write_text(f"sleep 600 & echo $! > {started}; wait")
    with clone.start_build(DEFAULT) as process:
        compiler = psutil.Process(int(started.read_text()))
        process.send_signal(how)
    with suppress(psutil.NoSuchProcess):
        for _ in range(300):
            if compiler.status() == psutil.STATUS_ZOMBIE:
                return
            threading.Event().wait(0.1)
        compiler.kill()
        pytest.fail("the compiler outlived the run")


def test_runs_at_once_in_one_clone_and_in_two_build_a_package_once(clone, tmp_path):
    clone.change_answer(200)
    other = clone.copy(tmp_path / "other")
    processes = [each.start_build(DEFAULT) for each in (clone, clone, other)]
    outputs = [process.communicate()[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], outputs
    assert "".join(outputs).count("Building answer: done") == 1
    assert clone.answer() == other.answer() == 200


@pytest.mark.parametrize(
    ("value", "message"), [(13, "The test of answer failed"), (-1, "gave a wrong answer")]
)
def test_a_build_that_fails_its_test_or_check(built, value, message):
    built.change_answer(value)
    assert message in built.build(DEFAULT, status=1)
    built.change_answer(43)
    recovers(built, 43)


def test_a_compiler_killed_for_memory_is_retried_with_fewer_jobs(built):
    killed = "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1"
    script = f"if [ $CPU_COUNT -gt 1 ]; then {killed}; fi; echo 30$CPU_COUNT > $RECIPE_DIR/value.txt"
    (built.root / "recipes/answer/before.sh").write_text(script)
    assert "Retrying with MAX_JOBS=1" in built.build(DEFAULT, MAX_JOBS=2)
    assert built.answer() == 301


@pytest.mark.parametrize("fills_up", ["before", "during"])
def test_a_full_disk(built, unshare, tmp_path, fills_up):
    disk = tmp_path / "disk"
    disk.mkdir()
    size = {"before": "20m", "during": "1500m"}[fills_up]
    mounted = [*unshare, "--mount", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && exec "$@"', disk]
    built.change_answer(400)
    (built.root / "recipes/answer/before.sh").write_text(
        f"if [[ $PREFIX == {disk}/* ]]; then cat /dev/zero > {disk}/ballast; fi"
    )
    output = built.build(DEFAULT, under=mounted, status=1, PCDET_ENV_HOME=disk)
    assert {"before": "GB free", "during": "No space left"}[fills_up] in output
    assert ("Building" in output) == (fills_up == "during")
    recovers(built, 400)


def test_a_bad_lock(built):
    lock = built.root / f"envs/{DEFAULT}.lock"
    good = lock.read_text()
    for bad, message in [
        (good.replace('"format": 1', '"format": 2'), "has format 2"),
        (good.replace('"file": "pip', '"file": "../../pip'), "].file`"),
        (good[:500], "is damaged"),
        (
            "".join(line for line in good.splitlines(True) if '"name": "libzlib"' not in line),
            "meets `libzlib",
        ),
    ]:
        lock.write_text(bad)
        assert message in built.build(DEFAULT, status=1)
    lock.write_bytes(b"\xef\xbb\xbf" + good.replace("\n", "\r\n").encode())
    recovers(built, 42)


def test_a_damaged_environment_is_installed_again(built):
    for folder in ("bin", "lib"):
        shutil.rmtree(built.prefix() / folder)
    assert built.status()["state"] == "damaged"
    built.build(DEFAULT)
    assert built.answer() == 42
