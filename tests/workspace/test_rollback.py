import subprocess

DEFAULT = "torch21-cu118"


def test_rollback_returns_to_the_previous_build_offline_and_back(built, unshare):
    assert "previous build" in built.run("rollback", DEFAULT, status=1)
    built.change_answer(43)
    built.build(DEFAULT)
    built.run("rollback", under=[*unshare, "--net"])
    assert (built.answer(), built.status()["state"]) == (42, "outdated")
    assert built.call([built.status()["python"], "-c", "import answer; print(answer.VALUE)"]) == "42\n"
    built.run("rollback", DEFAULT)
    assert (built.answer(), built.status()["state"]) == (43, "ready")


def test_rollback_does_not_wait_for_a_build(built):
    built.change_answer(43)
    built.build(DEFAULT)
    (built.root / "recipes/answer/before.sh").write_text("sleep 600")
    with built.start_build(DEFAULT) as build:
        assert any(line.startswith("Building answer") for line in build.stdout)
        built.run("rollback", DEFAULT)
        assert build.poll() is None
        build.terminate()
    assert built.answer() == 42


def test_a_damaged_build_never_becomes_the_previous_one(built):
    good = built.prefix()
    built.build(DEFAULT, "--reinstall")
    (built.prefix() / "bin/python").unlink()
    built.build(DEFAULT)
    built.run("prune")
    built.run("rollback")
    assert (built.prefix(), built.status()["state"]) == (good, "ready")

    built.site_file("answer.py").write_text("VALUE = 1\n")
    assert "cannot roll back to it" in built.run("rollback")
    assert (built.answer(), built.status()["previous"]) == (42, None)
    assert [path.read_text() for path in built.kept("answer.py")] == ["VALUE = 1\n"]


def test_a_previous_build_that_was_damaged_since_is_refused(built):
    module = built.site_file("answer.py")
    built.build(DEFAULT, "--reinstall")
    module.unlink()
    assert "answer.py is missing" in built.run("rollback", status=1)
    assert built.answer() == 42


def test_updating_the_only_build_leaves_a_way_back_even_if_it_was_changed(built):
    built.site_file("answer.py").write_text("VALUE = 1\n")
    built.change_answer(43)
    built.build(DEFAULT)
    assert built.answer() == 43
    built.run("rollback")
    assert built.answer() == 42


def test_a_job_keeps_the_build_that_it_started_on(built):
    script = "import sys; print(flush=True); input(); import answer; print(answer.VALUE, sys.executable)"
    first, pipes = built.prefix(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([built.status()["python"], "-c", script], **pipes) as job:
        job.stdout.readline()
        built.change_answer(43)
        built.build(DEFAULT)
        assert job.communicate("\n")[0].split() == ["42", str(first / "bin/python")]
