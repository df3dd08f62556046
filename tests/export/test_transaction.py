"""A change to an environment can be undone from any point, also when undoing is itself interrupted."""

import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pcdet_env.base.errors import UserError
from pcdet_env.export.transaction import Change, changes, changing

NAMES = ["a.py", "p/__init__.py", "p/m.py", "p/q/r.so", "n/x.py", "../../bin/tool", "../../share/d/f"]
FILES = st.sets(st.sampled_from(NAMES))


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """From then on nothing more is renamed or deleted, as if the process were gone."""
    left = iter(range(steps))

    def counted(function):
        def call(*arguments, **options):
            if next(left, None) is None:
                raise Killed
            return function(*arguments, **options)

        return call

    calls = {name: counted(getattr(os, name)) for name in ("replace", "unlink", "rmdir")}
    with suppress(Killed), patch.multiple(os, **calls):
        yield


def write(site, names, text):
    paths = {Path(os.path.normpath(site / name)) for name in names}
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return paths


def staged(change, names):
    copies = {name: change.stage / str(number) for number, name in enumerate(names)}
    for copy in copies.values():
        copy.write_text("new")
    return {"new": {Path(os.path.normpath(change.site / name)): copy for name, copy in copies.items()}}


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(FILES, FILES, FILES, st.integers(0, 40), st.lists(st.integers(0, 30), max_size=2))
def test_undoing_restores_everything_wherever_either_was_killed(take_snapshot, kept, old, new, steps, later):
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "lib", "site")
        site.mkdir(parents=True)
        write(site, kept, "kept")
        leaving = {"old": write(site, old, "old")}
        before = take_snapshot(folder)
        with killed_after(steps), changing(site) as change:
            change.apply(staged(change, new), leaving)
        if all(change.is_done for change in changes(site)) and changes(site):
            present = {name: (site / name).read_text() for name in NAMES if (site / name).exists()}
            assert present == dict.fromkeys(kept - old, "kept") | dict.fromkeys(new, "new")
        for steps_of_undo in (*later, 1000):
            with killed_after(steps_of_undo):
                for change in changes(site):
                    change.undo()
        assert take_snapshot(folder) == before


def test_bytecode_goes_and_comes_with_its_source(tmp_path, take_snapshot):
    write(tmp_path, ["p/__pycache__/m.cpython-311.pyc", "__pycache__/other.cpython-311.pyc"], "old")
    leaving = {"old": write(tmp_path, ["p/m.py"], "old")}
    before = take_snapshot(tmp_path)
    with changing(tmp_path) as change:
        change.apply(staged(change, ["a.py", "n/x.py"]), leaving)
    assert not (tmp_path / "p").exists()  # or `import p` would still succeed
    write(tmp_path, ["n/__pycache__/x.cpython-311.pyc", "__pycache__/a.cpython-311.pyc"], "new")
    change.undo()
    assert take_snapshot(tmp_path) == before


def test_a_checkout_that_is_linked_into_the_environment_is_not_touched(tmp_path, take_snapshot):
    site = tmp_path / "site"
    write(tmp_path, ["checkout/m.py", "site/a.py"], "mine")
    (site / "p").symlink_to(tmp_path / "checkout")
    before, checkout = take_snapshot(tmp_path), take_snapshot(tmp_path / "checkout")
    with changing(site) as change:
        change.apply(staged(change, ["p/m.py"]), {"old": {site / "p", site / "p/m.py"}})
    assert (site / "p/m.py").read_text() == "new" and take_snapshot(tmp_path / "checkout") == checkout
    change.undo()
    assert take_snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "words"), [('{"format": 1, "pha', "damaged"), ('{"format": 2}', "format 2")]
)
def test_a_journal_that_cannot_be_read_loses_nothing(tmp_path, text, words):
    write(tmp_path, [".pcdet-env-1/journal.json", ".pcdet-env-1/saved/file"], text)
    with pytest.raises(UserError, match=words):
        Change(tmp_path, 1).undo()
    assert (tmp_path / ".pcdet-env-1/saved/file").exists()
