import subprocess
import zipfile

DEFAULT = "torch21-cu118"


def pip_install(clone, folder, name, files, version="1.0"):
    info = f"{name}-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-command = {name}:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    clone.shell(f"pip install -q --no-index --find-links {folder} {name}=={version}")


def test_rollback_returns_to_the_previous_build_offline_and_back(built, unshare):
    assert "previous build" in built.run("rollback", DEFAULT, status=1)
    built.change_answer(43)
    built.build(DEFAULT)
    built.run("rollback", under=[*unshare, "--net"])
    assert (built.answer(), built.status()["state"]) == (42, "outdated")
    assert built.call([built.status()["python"], "-c", "import answer; print(answer.VALUE)"]) == "42\n"
    built.run("rollback", DEFAULT)
    assert (built.answer(), built.status()["state"]) == (43, "ready")


def test_pip_installs_are_carried_over_or_named(built, tmp_path):
    pip_install(built, tmp_path, "plain", {"plain.py": "import sys\ndef main(): print(sys.prefix)"})
    pip_install(built, tmp_path, "native", {"native.cpython-311-x86_64-linux-gnu.so": ""})
    pip_install(built, tmp_path, "pip", {"pip/__init__.py": ""}, "99.0")
    assert built.status()["pip_installs"] == ["native", "pip", "plain"]
    output = built.build(DEFAULT, "--reinstall")
    assert "pip install native==1.0" in output and "pip install pip==99.0" in output
    assert built.shell("plain-command") == str(built.prefix())
    built.build(DEFAULT, "--reinstall")
    assert built.status()["pip_installs"] == ["plain"]
    assert "pip install native==1.0" in built.run("prune")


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


def test_prune_names_the_builds_of_a_clone_that_is_gone_and_keeps_them(built, tmp_path):
    other, prefix = built.copy(tmp_path / "other"), built.prefix()
    assert str(built.root) not in other.run("prune")
    built.root.rename(tmp_path / "moved")
    assert f"Kept the builds of {built.root}" in other.run("prune")
    assert (prefix / "bin/python").exists()
