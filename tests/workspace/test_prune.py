import fcntl
import shutil
import subprocess
from pathlib import Path

from pcdet_env.lock.lockfile import read_lock
from pcdet_env.store.cache import Cache

DEFAULT = "torch21-cu118"


def test_prune_spares_what_is_current_previous_in_use_or_anothers(original, built):
    builds = [built.prefix()]
    entry = built.root / ".pcdet-env" / DEFAULT / "env.sh"
    job = ["bash", "-c", 'source "$0"; echo; exec cat', entry]
    with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        for _ in range(3):
            built.build(DEFAULT, "--reinstall")
            builds.append(built.prefix())
        assert "a process is using it" in built.run("prune")
        assert [prefix.exists() for prefix in builds] == [True, False, True, True]
    built.run("prune", "--cache")
    assert [prefix.exists() for prefix in builds] == [False, False, True, True]
    assert built.answer() == original.answer() == 42
    assert "Building" not in built.build(DEFAULT, "--reinstall")


def test_prune_names_the_builds_of_a_clone_that_is_gone_and_keeps_them(built, tmp_path):
    other, prefix = built.copy(tmp_path / "other"), built.prefix()
    assert str(built.root) not in other.run("prune")
    built.root.rename(tmp_path / "moved")
    assert f"Kept the builds of {built.root}" in other.run("prune")
    assert (prefix / "bin/python").exists()


def test_a_users_files_in_our_folders_stay(clone, tmp_path):
    scratch = tmp_path / "scratch"
    clone.env |= {"PCDET_ENV_HOME": str(scratch), "PCDET_ENV_CACHE": str(scratch)}
    clone.run("prune")
    theirs = [
        *(scratch / name for name in ("datasets/kitti/velodyne.tar.bz2", "sources/my-fork/train.py")),
        *(scratch / name for name in ("pkgs/mytool/setup.py", "pkgs/six-1.0-0/six.py", "pkgs/notes.lock")),
        *(scratch / name for name in ("ccache/a/b", "downloads/linux-64/mine-1-0.conda", "a/b/.c.partial")),
        *(clone.root / ".pcdet-env" / name for name in ("builds/mine/notes.txt", "scratch/mine/notes.txt")),
    ]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    output = clone.run("prune", "--cache")
    assert [path for path in theirs if not path.exists()] == []
    assert "mytool" in output and "Deleting" not in output


def test_an_old_build_is_named_and_gives_up_the_users_files(built):
    old, edited = built.prefix(), built.site_file("answer.py")
    built.pip_install(built.wheel("plain", {"plain.py": ""}))
    built.build(DEFAULT, "--reinstall")
    built.shell("pip uninstall -qy plain")
    built.build(DEFAULT, "--reinstall")
    edited.write_text("VALUE = 1\n")
    (old / "share/results.csv").write_text("a week of work")
    output = built.run("prune")
    assert f"Deleting {old}" in output and "pip install" in output and not old.exists()
    kept = {path.name: path.read_text() for path in built.kept("*") if path.is_file()}
    assert kept == {"answer.py": "VALUE = 1\n", "results.csv": "a week of work"}


def test_a_lock_from_another_node_spares_a_build(built):
    old = built.prefix()
    for _ in range(2):
        built.build(DEFAULT, "--reinstall")
    with (old / "etc/pcdet-env/in-use").open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        assert "a process is using it" in built.run("prune")
    script = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    held = built.call([old / "bin/python", "-c", script, old / "etc/pcdet-env/in-use"], status=1)
    assert "BlockingIOError" in held


def test_unused_packages_are_named_and_need_a_ledger_or_a_hash(clone, tmp_path):
    home, cache = tmp_path / "home", tmp_path / "cache"
    full_cache = Path(clone.env["PCDET_ENV_CACHE"])
    cache.mkdir()
    for package in read_lock(clone.root / f"envs/{DEFAULT}.lock").packages:
        path = Cache(cache).make_room(package)
        shutil.copy(full_cache / path.relative_to(cache), path)
    clone.env |= {"PCDET_ENV_HOME": str(home), "PCDET_ENV_CACHE": str(cache)}
    clone.build(DEFAULT)
    shutil.rmtree(clone.prefix())
    for ledger in (home / "pkgs/.pcdet-env-ledger", cache / ".pcdet-env-ledger"):  # as 0.1.0 left them
        shutil.rmtree(ledger)
    replaced = next(cache.glob("downloads/*/pip-*"))
    replaced.write_text("another file of that name")
    next(home.glob("pkgs/pip-*.lock")).unlink()

    output = clone.run("prune", "--cache")
    assert list(cache.glob("*/*/*.conda")) == [replaced]
    assert [path.name.split("-")[0] for path in home.glob("pkgs/[!.]*")] == ["pip"]
    assert "\n  python-3.11" in output and "\n  channel/linux-64/answer-1.0" in output
