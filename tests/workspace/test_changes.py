"""`status` describes the files as they are now, and an edit in one environment stays in it."""

import os
import shutil
import stat
from pathlib import Path

import pytest

DEFAULT, FALLBACK = "torch21-cu118", "torch113"


def test_an_edit_reaches_no_other_environment_build_clone_or_store(original, clone):
    clone.build()
    clone.build(DEFAULT, "--reinstall")
    edited = [clone.site_file("answer.py"), clone.prefix() / "include/python3.11/Python.h"]
    for path in edited:
        with path.open("a") as file:
            file.write("VALUE = 666\n")
    assert (clone.answer(), clone.answer(FALLBACK), original.answer()) == (666, 42, 42)
    assert [each.status(FALLBACK)["state"] for each in (clone, original)] == ["ready", "ready"]
    assert clone.status()["state"] == "changed" and "answer.py is changed" in clone.run("status")

    output = clone.build()
    assert "Unpacking again" not in output and "Building" not in output
    assert (clone.answer(), clone.status()["state"]) == (42, "ready")
    assert all(clone.kept(path.name)[0].read_text().endswith("VALUE = 666\n") for path in edited)
    clone.run("rollback", DEFAULT)
    assert clone.answer() == 42


def test_what_stays_shared_is_read_only(original):
    files = (path.lstat() for path in original.prefix().rglob("*"))
    shared = [found for found in files if stat.S_ISREG(found.st_mode) and found.st_nlink > 1]
    assert not [found for found in shared if found.st_mode & 0o222]


def test_a_shared_file_that_was_forced_open_is_noticed_and_unpacked_again(clone, tmp_path):
    clone.env["PCDET_ENV_HOME"] = str(tmp_path / "home")
    clone.build(DEFAULT)
    library = clone.prefix() / "lib/libstdc++.so.6"
    library = (library if library.exists() else clone.prefix() / "lib/libsqlite3.so.0").resolve()
    before = library.read_bytes()
    library.chmod(0o755)
    library.write_bytes(before[:-1] + b"!")
    assert clone.status()["state"] == "changed"
    clone.build(DEFAULT)
    assert (clone.prefix() / "lib" / library.name).read_bytes() == before


def edit_keeping_size_and_time(path):
    times = path.stat()
    path.write_text(path.read_text().replace("42", "24"))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_every_kind_of_change_is_noticed_and_a_mere_touch_is_not(built):
    module, link = built.site_file("answer.py"), built.prefix() / "bin/python3"
    listing = next(built.prefix().glob("conda-meta/answer-*.json"))
    changes = [
        (module, edit_keeping_size_and_time),
        (module, Path.unlink),
        (module, lambda path: (path.unlink(), path.mkdir())),
        (link, lambda path: (path.unlink(), path.symlink_to("/usr/bin/python3"))),
        (listing, lambda path: path.write_text("{")),
        (built.prefix() / "etc/pcdet-env/build.json", lambda path: path.write_text("{")),
    ]
    for path, change in changes:
        saved = shutil.copy2(path, built.root / "saved", follow_symlinks=False)
        change(path)
        assert built.status()["state"] in ("changed", "damaged"), (path, change)
        path.rmdir() if path.is_dir() else path.unlink(missing_ok=True)
        shutil.move(saved, path)
        assert built.status()["state"] == "ready", (path, change)
    assert "up to date" in built.build(DEFAULT)


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.lstat().st_mtime_ns for path in paths if "__pycache__" not in path.parts}


READING = [["status"], ["resolve", "--gpu", "8.6"], ["attach"], ["lock", "--check"]]


def test_reading_commands_create_nothing_in_a_new_clone(clone, tmp_path):
    clone.env |= {"PCDET_ENV_HOME": str(tmp_path / "home"), "PCDET_ENV_CACHE": str(tmp_path / "cache")}
    clone.run("status")  # writes the clone's byte code
    before = set(snapshot(tmp_path))
    for command in READING:
        clone.run(*command)
    assert set(snapshot(tmp_path)) == before and not (clone.root / ".pcdet-env").is_symlink()


@pytest.mark.parametrize("first_path_is", ["visible", "hidden"])
def test_a_second_path_to_the_clone_is_the_same_clone(built, unshare, tmp_path, first_path_is):
    first, second, prefix = built.root, tmp_path / "workspace", built.prefix()
    second.mkdir()
    hide = 'mount -t tmpfs none "$0" &&' if first_path_is == "hidden" else ""
    script = f'mount --bind "$0" "$1" && {hide} shift && exec "$@"'
    mounted = [*unshare, "--mount", "sh", "-c", script, first, second]
    before = snapshot((first / ".pcdet-env").resolve())
    built.root = second
    assert f"{DEFAULT}: ready" in built.run("status", under=mounted)
    built.run("attach", under=mounted)
    assert snapshot((first / ".pcdet-env").resolve()) == before
    assert "up to date" in built.build(DEFAULT, under=mounted)
    built.root = first
    assert (built.prefix(), built.status()["state"], built.answer()) == (prefix, "ready", 42)
