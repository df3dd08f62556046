import json
import re
import shutil
from pathlib import Path

import pytest

DEFAULT, FALLBACK = "torch21-cu118", "torch113"


def test_the_choice_and_its_rollback_share_one_build_of_a_recipe(original):
    assert original.first_output.count("Building answer: done") == 1
    assert original.answer(DEFAULT) == original.answer(FALLBACK) == 42
    assert original.shell("python -c 'import answer; print(answer.ARCHS)'") == "8.6"


def test_a_second_run_needs_no_network_and_does_nothing(original, unshare):
    before = original.prefix()
    assert original.build(under=[*unshare, "--net"]).count("is up to date") == 2
    assert original.prefix() == before


def test_another_clone_builds_nothing_and_has_environments_of_its_own(original, clone, unshare):
    assert "Building" not in clone.build(DEFAULT, under=[*unshare, "--net"])
    assert clone.answer() == 42
    assert clone.prefix() != original.prefix()


def test_other_archs_rebuild_only_the_recipes_that_use_them(built):
    output = built.build(DEFAULT, "--arch", "sm_75", "--arch", "8.0+PTX")
    assert "Building answer" in output and "Building extra" not in output
    assert built.shell("echo $TORCH_CUDA_ARCH_LIST $CUMM_CUDA_ARCH_LIST $CUDAARCHS").split() == [
        "7.5;8.0+PTX",
        "7.5;8.0+PTX",
        "75-real;80",
    ]


def test_an_added_package_keeps_the_other_pins_and_builds_nothing(built):
    changes = built.run("lock", DEFAULT, "--add", "six >=1.16")
    assert [line.split()[:2] for line in changes.splitlines() if line.startswith("  ")] == [["+", "six"]]
    assert "Building" not in built.build(DEFAULT)
    built.shell("python -c 'import six'")
    built.run("lock", "--check")


def test_a_changed_comment_installs_nothing(built):
    before = built.prefix()
    built.edit(f"envs/{DEFAULT}.yaml", "torch:", "# a remark\ntorch:")
    assert built.status()["state"] == "outdated"
    built.build(DEFAULT)
    assert (built.prefix(), built.status()["state"]) == (before, "ready")


def test_a_recipe_compiles_with_the_locked_compiler_and_sees_nothing_of_the_shell(clone):
    clone.edit("recipes/answer/recipe.yaml", "  host:", "  build: [gcc_linux-64 13.*]\n  host:")
    (clone.root / "recipes/answer/before.sh").write_text(
        """test -z "${CUDA_HOME-}${LD_LIBRARY_PATH-}${PYTHONPATH-}"
        echo '#include <stdio.h>
        int main() { printf("%d", __GNUC__ * 2); }' | $CC -x c - -o value
        ./value > $RECIPE_DIR/value.txt"""
    )
    assert "`gcc_linux-64 13.*` is new" in clone.build(DEFAULT, status=1)
    clone.run("lock", DEFAULT)
    clone.build(DEFAULT, CUDA_HOME="/wrong", LD_LIBRARY_PATH="/wrong", PYTHONPATH="/wrong", CC="false")
    assert clone.answer() == 26


@pytest.mark.parametrize("fault", ["recipe", "check", "lock"])
def test_a_failed_choice_falls_back(clone, fault):
    if fault == "recipe":
        (clone.root / "recipes/extra/before.sh").write_text("echo 'a.cu(3): error: no such thing'; exit 1")
    if fault == "lock":
        clone.edit(f"envs/{DEFAULT}.yaml", "torch:", "packages: [six]\ntorch:")
    output = clone.build(status=3, BROKEN=DEFAULT if fault == "check" else "")
    assert {"recipe": "no such thing", "check": "gave a wrong answer", "lock": "`six` is new"}[
        fault
    ] in output
    assert f"Fell back to {FALLBACK}" in output
    assert clone.answer(FALLBACK) == 42
    assert clone.status(DEFAULT)["state"] == "not built"


def test_a_failed_shared_recipe_is_a_plain_failure_with_its_first_error_and_log(clone):
    errors = "echo 'a.cu(3): error: the first'; seq 200; echo 'ninja: build stopped'; exit 1"
    (clone.root / "recipes/answer/before.sh").write_text(errors)
    output = clone.build(status=1)
    assert "the first" in output and "Fall" not in output
    log = Path(output.split("Full log: ")[1].strip()).read_text().split("\n")
    assert "ninja: build stopped" in log
    assert "the first" in log[int(re.search(r"line (\d+):", output)[1]) - 1]


def test_a_working_rollback_is_rebuilt_only_when_named(clone):
    clone.build()
    clone.change_answer(43)
    assert "left as it is" in clone.build()
    assert (clone.answer(DEFAULT), clone.answer(FALLBACK)) == (43, 42)
    clone.build(FALLBACK)
    assert clone.answer(FALLBACK) == 43


def test_a_machine_that_only_torch_1_13_fits_is_told_so(clone):
    clone.edit(f"envs/{DEFAULT}.yaml", '"8.0", "8.6", "8.9+PTX"', '"9.0"')
    assert "no torch 2 environment fits" in clone.build(status=3)
    assert clone.answer(FALLBACK) == 42


def test_a_moved_clone_keeps_its_environments_and_a_copy_gets_its_own(built, tmp_path):
    before = built.prefix()
    built.root = built.root.rename(tmp_path / "moved")
    assert "up to date" in built.build(DEFAULT)
    moved, built.root = built.root, shutil.copytree(built.root, tmp_path / "copied", symlinks=True)
    assert built.status()["state"] == "not built"
    built.root = moved
    (moved / ".pcdet-env").resolve(strict=True)
    assert built.prefix() == before


def test_a_new_home_takes_the_next_build_and_keeps_the_last_as_previous(built, tmp_path):
    built.build(DEFAULT, PCDET_ENV_HOME=tmp_path / "larger-disk")
    assert built.prefix().is_relative_to(tmp_path / "larger-disk")
    built.run("rollback", DEFAULT)
    assert built.answer() == 42


def test_the_cache_holds_an_indexed_channel(original):
    channel = Path(original.env["PCDET_ENV_CACHE"], "channel", "linux-64")
    index = json.loads((channel / "repodata.json").read_text())["packages.conda"]
    assert {record["name"] for record in index.values()} == {"answer", "extra"}
    assert all((channel / file).stat().st_size == record["size"] for file, record in index.items())


def test_plain_rattler_build_builds_an_exported_recipe(clone, tmp_path):
    clone.run("build-recipe", DEFAULT, "answer", "--arch", "86", "--export", tmp_path / "inputs")
    builder = Path(clone.command()[0]).with_name("rattler-build")
    inputs = "-m inputs/variant.yaml -c ./inputs/local -c ./inputs/conda-forge --output-dir out".split()  # noqa: SIM905
    recipe = shutil.copytree(clone.root / "recipes/answer", tmp_path / "answer")
    clone.call([builder, "build", "-r", recipe, *inputs], cwd=tmp_path)
    assert len(list(tmp_path.glob("out/linux-64/answer-1.0-*.conda"))) == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["torch99"], {}, "no environment named 'torch99'"),
        (["--arch", "eight"], {}, "is not an arch"),
        ([DEFAULT, "--torch", "2.5"], {}, "either a name or versions"),
        ([], {"MAX_JOBS": "lots"}, "MAX_JOBS is 'lots'"),
        ([], {"PCDET_ENV_CACHE": "a cache"}, "Set PCDET_ENV_CACHE to a folder"),
    ],
)
def test_bad_input_is_named(clone, arguments, variables, message):
    assert message in clone.build(*arguments, status=1, **variables)


def test_a_conflict_is_explained_in_a_few_lines(clone):
    clone.edit(f"envs/{DEFAULT}.yaml", "torch:", "packages: ['numpy 1.26.4 py310*', 'python >=3']\ntorch:")
    lines = clone.run("lock", DEFAULT, status=1).splitlines()
    assert any("numpy" in line for line in lines) and any("python 3.11" in line for line in lines)
    assert len(lines) < 20


@pytest.mark.parametrize("private", ["clone", "home"])
def test_a_copy_of_another_users_clone_gets_its_own_environments(clone, unshare, tmp_path, private):
    clone.env["PCDET_ENV_HOME"] = str(tmp_path / "home")
    theirs = clone.copy(tmp_path / "clone" / "theirs")
    theirs.run("prune")
    folder = (theirs.root / ".pcdet-env").resolve()
    clone.root = shutil.copytree(theirs.root, tmp_path / "mine", symlinks=True)
    (tmp_path / private).chmod(0)
    # In a user namespace that maps nobody, even root obeys modes.
    clone.run("prune", under=["unshare", "--user"], PCDET_ENV_HOME=tmp_path / "my-home")
    (tmp_path / private).chmod(0o700)
    assert (clone.root / ".pcdet-env").resolve().is_relative_to(tmp_path / "my-home")
    assert (folder / "clone").resolve() == theirs.root
