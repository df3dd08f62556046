import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.lock.lockfile import Lock, dumps, read_lock
from pcdet_env.lock.spec_file import add_packages
from pcdet_env.model.package import Package, closure, spec_name
from pcdet_env.model.spec import read_spec

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
LOCKS = sorted(project.envs_folder().glob("*.lock"))
names = st.sampled_from("abcdefgh")


@pytest.mark.parametrize("path", LOCKS, ids=lambda path: path.stem)
def test_committed_locks_are_in_canonical_form_and_name_no_server(path):
    lock = read_lock(path)
    shuffled = Lock(lock.requests[::-1], tuple(random.Random(0).sample(lock.packages, len(lock.packages))))
    text = path.read_text()
    assert dumps(shuffled) == text
    assert "://" not in text
    assert sum('"sha256"' in line for line in text.splitlines()) == len(lock.packages)
    assert "__cuda" not in {spec_name(need) for package in lock.packages for need in package.depends}


@quick
@given(
    st.sampled_from(["name", "version", "build", "subdir", "file", "channel"]), st.text("a./\\\n", max_size=5)
)
def test_no_field_can_leave_its_folder(field, text):
    values = read_lock(LOCKS[0]).packages[0].to_json()
    try:
        package = Package.from_json(values | {field: text + values[field]})
    except ValueError:
        return
    assert "/" not in package.stem + package.file + package.subdir + package.channel
    assert not package.stem.startswith(".") and not package.file.startswith(".")


@quick
@given(st.dictionaries(names, st.lists(names.map("{} >=1".format), max_size=3)), st.lists(names))
def test_a_closure_is_closed_and_holds_nothing_unasked(depends, wanted):
    found = closure(wanted, depends)
    reached = {*wanted, *(spec_name(need) for name in found for need in depends[name])}
    assert found == reached & set(depends)


HEAD = 'torch: "2.1.2"\ngcc: 11\npython: 3.10\nglibc: 2.17\n'


@pytest.mark.parametrize(
    "packages",
    [
        "packages:\n  - numpy <2  # why\n  - tqdm\n",
        "packages: [numpy <2, tqdm]\n",
        "packages:\n- numpy <2\n- tqdm",
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_adding_to_a_spec_keeps_the_rest(tmp_path, packages, line_end):
    path = tmp_path / "env.yaml"
    path.write_text(f"\ufeff# remark\n{packages}\n{HEAD}".replace("\n", line_end), newline="")
    add_packages(path, ["tqdm >=4", "odd: #text"])
    spec = read_spec(path)
    assert (str(spec.python), spec.packages) == ("3.10", ("numpy <2", "tqdm >=4", "odd: #text"))
    assert "# remark" in path.read_text() and ("# why" in path.read_text()) == ("# why" in packages)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("torch: [", "not valid YAML"),
        ("torch: 2", "missing required field `gcc`"),
        (HEAD + "pakages: []", "unknown key `pakages`"),
        (HEAD + "packages: numpy", "Expected `array`, got `str` - at `packages`"),
    ],
)
def test_a_bad_spec_is_named(tmp_path, text, message):
    (tmp_path / "env.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_spec(tmp_path / "env.yaml")
