import os
import signal
import subprocess
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

import pytest

from pcdet_env.builder.slots import Slots


@pytest.fixture
def ninja(cpu_python, tmp_path):
    """Starts the real ninja on copies of a command, as a recipe would."""

    def start(slots, name, command, count):
        (tmp_path / name).mkdir()
        steps = "".join(f"build {name}{number}: job\n" for number in range(count))
        (tmp_path / name / "build.ninja").write_text(f"rule job\n  command = {command}\n{steps}")
        env = os.environ | {"MAKEFLAGS": slots.makeflags}
        return subprocess.Popen([cpu_python.with_name("ninja")], cwd=tmp_path / name, env=env)

    return start


def most_at_once(events):
    running = most = 0
    for event in events.read_text().split():
        running += int(event)
        most = max(most, running)
    return most


def all_started(count):
    """A command that ends only once `count` copies have begun."""
    return (
        "echo 1 >> ../events; "
        f"timeout 60 sh -c 'until [ $$(wc -l < ../events) -ge {count} ]; do sleep 0.02; done'"
    )


@pytest.mark.parametrize("jobs", [1, 3])
def test_recipes_and_their_compilers_stay_within_the_jobs(ninja, tmp_path, jobs):
    slots = Slots(jobs, tmp_path / "slots")

    def recipe(rank):
        with slots.held(rank):
            return ninja(slots, f"r{rank}", "echo 1 >> ../events; sleep 0.05; echo -1 >> ../events", 6).wait()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recipe, range(4))) == [0] * 4
    assert 1 <= most_at_once(tmp_path / "events") <= jobs


def test_one_recipe_can_use_all_64_jobs_even_after_a_killed_one(ninja, tmp_path):
    slots = Slots(64, tmp_path / "slots")
    with slots.held(0):
        assert ninja(slots, "killed", "sleep 0.3; kill -9 $$PPID", 8).wait() == -signal.SIGKILL
    with slots.held(0):
        assert ninja(slots, "whole", all_started(64), 64).wait() == 0


def test_fewer_jobs_take_effect_once_the_running_recipes_end(tmp_path):
    slots = Slots(4, tmp_path / "slots")

    def jobs_given():
        with slots.held(1) as jobs:
            return jobs

    with ThreadPoolExecutor() as pool:
        with slots.held(0):
            slots.reduce_to(2)
            retry = pool.submit(jobs_given)
            assert not wait([retry], timeout=0.3).done
        assert retry.result() == 2


def test_closing_cancels_those_that_wait(tmp_path):
    slots = Slots(1, tmp_path / "slots")
    with ThreadPoolExecutor() as pool, slots.held(0):
        waiters = [pool.submit(slots.held(rank).__enter__) for rank in (1, 2)]
        slots.close()
        assert all(isinstance(waiter.exception(), CancelledError) for waiter in waiters)
