import hashlib
import io
import tarfile

import pytest

DEFAULT = "torch21-cu118"


@pytest.fixture(scope="module")
def pack(original, unshare, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pack")
    assert "NVIDIA's files" in original.run("pack", DEFAULT, cwd=folder, under=[*unshare, "--net"])
    return folder / f"{DEFAULT}.pcdet-env.tar"


def test_a_pack_installs_offline_from_an_empty_cache(clone, pack, unshare, tmp_path):
    clone.env |= {"PCDET_ENV_CACHE": str(tmp_path / "cache"), "PCDET_ENV_HOME": str(tmp_path / "home")}
    offline = [*unshare, "--net"]
    assert "Building" not in clone.run("unpack", pack, "--gpu", "RTX 4090", under=offline)
    assert clone.answer() == 42
    assert "Building" not in clone.build(DEFAULT, "--reinstall", under=offline)


@pytest.mark.parametrize(
    ("machine", "message"),
    [(["--gpu", "T4"], "no cubin for"), (["--gpu", "8.6", "--driver", "440.33"], "440.33")],
)
def test_a_pack_for_another_machine_is_refused(clone, pack, machine, message):
    assert message in clone.run("unpack", pack, *machine, status=1)


def with_record(pack, old, new):
    with tarfile.open(pack) as tar:
        record = tar.extractfile("build.json").read().replace(old, new)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        checksum = hashlib.sha256(record).hexdigest().encode()
        for name, content in {
            "build.json": record,
            "build.json.sha256": checksum,
            "../escaped": b"x",
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


def test_a_bad_pack_changes_nothing(built, pack, tmp_path):
    good, bad = pack.read_bytes(), tmp_path / "bad.tar"
    middle = len(good) // 2
    for number, (data, message) in enumerate(
        [
            (b"", "not a pack"),
            (good[:middle], "truncated"),
            (good[:middle] + bytes(5000) + good[middle + 5000 :], "does not match its sha256"),
            (good.replace(b'"archs": ["8.6"]', b'"archs": ["8.0"]'), "does not match its checksum"),
            (with_record(pack, b'"format": 2', b'"format": 3'), "has format 3"),
            (with_record(pack, b'"file": "pip', b'"file": "../pip'), "].file`"),
            (with_record(pack, b'"name": "torch21', b'"name": "../torch21'), "is not valid"),
            (with_record(pack, b"", b""), "holds '../escaped'"),
        ]
    ):
        bad.write_bytes(data)
        cache = tmp_path / f"cache{number}"
        assert message in built.run("unpack", bad, "--gpu", "8.6", status=1, PCDET_ENV_CACHE=cache)
    assert not list(tmp_path.rglob("escaped"))
    assert built.answer() == 42
    built.run("unpack", pack, "--gpu", "8.6")
