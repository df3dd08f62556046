"""Each file in format1/ was written by release 0.1.0, and must open, whole, in every later one."""

import json
from pathlib import Path

from pcdet_attach import registry
from pcdet_env.doctor import report
from pcdet_env.export.pack import open_pack
from pcdet_env.lock.lockfile import dumps, read_lock
from pcdet_env.machine.describe import read_machine
from pcdet_env.store.cache import Cache
from pcdet_env.workspace.record import Record

SAMPLES = Path(__file__).with_name("format1")


def assert_whole(record):
    saved, now = json.loads((SAMPLES / "build.json").read_text()), json.loads(json.dumps(record.to_json()))
    assert saved.pop("spec").items() <= now["spec"].items()
    assert all(now[key] == value for key, value in saved.items() if key != "format")


def test_a_lock():
    assert dumps(read_lock(SAMPLES / "env.lock")) == (SAMPLES / "env.lock").read_text()


def test_a_build_record():
    assert_whole(Record.from_bytes((SAMPLES / "build.json").read_bytes(), "the sample"))


def test_a_pack(tmp_path):
    cache = Cache(tmp_path)
    with open_pack(SAMPLES / "pack.tar") as pack:
        assert_whole(pack.record)
        pack.copy_into(cache, lambda *_: None)
    assert cache.path(cache.built("0123456789ab")).read_text() == "the contents of answer\n"


def test_a_report_of_resolve():
    assert str(read_machine(SAMPLES / "resolve.json")) == "RTX 3090 (sm_86), driver 535.104.05, glibc 2.31"


def test_a_report_of_doctor():
    saved = report.read(SAMPLES / "doctor.json")
    assert saved == json.loads((SAMPLES / "doctor.json").read_text())
    assert not report.changes(saved, saved)


def test_a_list_of_attachments():
    assert registry.read(SAMPLES) == {"/data/OpenPCDet": [], "/data/fork": ["amp", "ops"]}
