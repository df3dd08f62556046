"""pip cannot break an environment by accident, and a rebuild keeps what it installed."""

import json
import shlex
import sys
from pathlib import Path

import pytest

DEFAULT = "torch21-cu118"
UV = shlex.join([str(Path(sys.executable).with_name("uv")), "--no-cache", "pip"])
# Gives the miniature a compiled package of ours, with the name that forks ask for.
SPCONV = """info=spconv-2.3.8.dist-info; mkdir $SP_DIR/spconv $SP_DIR/$info
echo 'OURS = True' > $SP_DIR/spconv/__init__.py
printf 'Metadata-Version: 2.1\\nName: spconv\\nVersion: 2.3.8\\n' > $SP_DIR/$info/METADATA
(cd $SP_DIR; printf '%s,,\\n' spconv/*.py $info/{METADATA,RECORD} > $info/RECORD)
"""


@pytest.fixture
def env(clone):
    clone.env = {name: value for name, value in clone.env.items() if not name.startswith(("PIP_C", "UV_"))}
    (clone.root / "recipes/answer/before.sh").write_text(SPCONV)
    clone.build(DEFAULT)
    return clone


def python(env, code):
    return env.shell(f"python -c {shlex.quote(code)}")


def test_pip_and_uv_find_a_version_that_fits_or_say_why(env, tmp_path):
    env.wheel("spconv", {"spconv/__init__.py": "OURS = False"}, "3.0")
    env.wheel("spconv-cu118", {"spconv/__init__.py": "OURS = False"}, "2.3.6")
    env.wheel("tool", {}, "1.0", ["spconv", "spconv-cu118"])
    env.wheel("tool", {}, "2.0", ["spconv>=3"])
    (tmp_path / "theirs.txt").write_text("unrelated<2\n")
    ways = [
        {},
        {"pip": UV, "CONDA_DEFAULT_ENV": "pcdet-env:torch21-cu118"},  # as pixi sets it
        {"PIP_CONSTRAINT": tmp_path / "theirs.txt"},
        {"PIP_CONFIG_FILE": "/dev/null"},
        {"pip": f"env -i {shlex.quote(env.status()['python'])} -m pip"},
    ]
    for way in ways:
        assert "2.3.8" in env.pip_install("tool==2.0", status=1, **way), way
        assert "tool" in env.pip_install("tool", **way)
        assert env.site_file("tool-1.0.dist-info").exists(), way
        assert env.status()["pip_installs"] == ["spconv-cu118", "tool"]
        env.shell("pip uninstall -qy tool spconv-cu118")
        assert (env.status()["state"], python(env, "import spconv; print(spconv.OURS)")) == ("ready", "True")


def test_a_forced_overwrite_is_noticed_and_repaired(env):
    env.build(DEFAULT, "--reinstall")
    variant = env.wheel("spconv-cu118", {"spconv/__init__.py": "OURS = False"}, "2.3.6")
    env.pip_install(variant, env.wheel("fork", {}, requires=[variant]), pip="PIP_CONSTRAINT=/dev/null pip")
    assert "spconv/__init__.py is changed" in env.run("status")
    output = env.build(DEFAULT)
    assert "would overwrite" in output and "To get back" not in output
    assert (env.status()["pip_installs"], env.kept("*")) == (["fork"], [])
    assert python(env, "import spconv; print(spconv.OURS)") == "True"

    env.shell("pip uninstall -qy spconv")
    assert env.status()["state"] == "changed"
    env.build(DEFAULT)
    assert python(env, "import spconv; print(spconv.OURS)") == "True"


def test_a_moved_pin_stays_only_while_an_install_needs_it(env):
    env.wheel("wheel", {"wheel/__init__.py": "MOVED = True"}, "99.0")
    env.pip_install(env.wheel("needy", {"needy.py": "from wheel import MOVED"}, requires=["wheel>=99"]))
    assert env.status()["state"] == "changed"
    assert "and tried: needy, wheel" in env.build(DEFAULT)
    assert (env.status()["state"], env.status()["replaced"]) == ("ready", ["wheel"])
    assert python(env, "import needy; print(needy.MOVED)") == "True"

    env.edit("envs/check.py", "import answer", "import answer, wheel\nassert not hasattr(wheel, 'MOVED')")
    output = env.build(DEFAULT)
    assert "needy 1.0 was not carried over: it needs wheel>=99" in output
    assert (env.status()["state"], env.status()["pip_installs"]) == ("ready", [])


def test_installs_come_along_with_compiled_dependencies_and_are_tried(env, tmp_path):
    compiled = next(env.prefix().glob("lib/python3.11/lib-dynload/xxlimited.*.so"))
    env.wheel("native", {"native/__init__.py": "", f"native/{compiled.name}": compiled.read_bytes()})
    main = "import sys, native.xxlimited\ndef main(): print(sys.prefix)"
    env.wheel("plain", {"plain.py": main}, requires=["native"])
    env.wheel("fragile", {"fragile/__init__.py": "import answer; assert answer.VALUE == 42"})
    env.wheel("on-top", {"on_top.py": ""}, requires=["fragile"])
    env.wheel("needs-a-gpu", {"needs_a_gpu.py": "raise OSError('no driver')"})
    env.pip_install("plain", "on-top", "needs-a-gpu")
    env.change_answer(43)
    output = env.build(DEFAULT)
    assert (
        "and tried: native, plain\n" in output and "fragile 1.0 was not carried over: it no longer" in output
    )
    assert output.count("pip install ") == 1 and "pip install fragile==1.0 on-top==1.0\n" in output
    assert env.status()["pip_installs"] == ["native", "needs-a-gpu", "plain"]
    assert env.shell("plain-command") == str(env.prefix()) and not env.site_file("fragile").exists()


def test_an_install_that_the_lock_now_holds_gives_way_for_good(env):
    env.pip_install(env.wheel("six", {"six.py": ""}, "99.0"))
    env.run("lock", DEFAULT, "--add", "six")
    output = env.build(DEFAULT)
    assert "six 99.0 was not carried over: the lock has" in output and "To get back" not in output


def test_half_written_metadata_does_not_stop_a_rebuild(env):
    env.pip_install(env.wheel("plain", {"plain.py": ""}))
    env.site_file("plain-1.0.dist-info/direct_url.json").write_text('{"url": ')
    env.site_file("ancient-0.1-py3.11.egg-info").write_text("Name: ancient\nVersion: 0.1\n")
    env.site_file("~nterrupted-2.0.dist-info").mkdir()
    env.site_file("gone.egg-link").write_text("/no/such/project\n.")
    output = env.build(DEFAULT, "--reinstall")
    assert "and tried: plain\n" in output and "pip install ancient==0.1\n" in output


def test_setup_py_installs_come_along_and_a_git_command_can_be_typed(env, tmp_path):
    project = tmp_path / "my project"
    (project / "myproj.egg-info").mkdir(parents=True)
    (project / "myproj.egg-info/PKG-INFO").write_text("Metadata-Version: 2.1\nName: myproj\nVersion: 0.6\n")
    (project / "myproj.py").write_text("X = 7")
    env.site_file("myproj.egg-link").write_text(f"{project}\n.")
    env.site_file("easy-install.pth").write_text(f"{project}\n")
    env.pip_install(env.wheel("labops", {"labops.cpython-311-x86_64-linux-gnu.so": "cut short"}))
    origin = {"url": "ssh://git@example.org/lab/ops.git", "subdirectory": "python"}
    origin["vcs_info"] = {"vcs": "git", "commit_id": "abc123"}
    env.site_file("labops-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    command = env.build(DEFAULT, "--reinstall").partition("not carried over: pixi")[2].splitlines()[0]
    assert shlex.split(command)[-1] == "git+ssh://git@example.org/lab/ops.git@abc123#subdirectory=python"
    assert python(env, "import myproj; print(myproj.X)") == "7"
