"""A rebuild, on any node, still serves the GPUs that the workspace was built for."""

DEFAULT, FALLBACK = "torch21-cu118", "torch113"


def archs(clone, name=DEFAULT):
    compiled = clone.shell("python -c 'import answer; print(answer.ARCHS)'", name)
    assert clone.status(name)["archs"] == compiled.split(";")
    return compiled


def no_gpu(clone, tmp_path):
    """Options that describe a login node, whatever this machine has."""
    report = tmp_path / "login.json"
    machine = '"gpus": [], "driver": null, "driver_sees_gpus": false, "glibc": "2.31", "wsl": false'
    report.write_text(f'{{"machine": {{"format": 1, {machine}, "platform": "linux-x86_64", "fault": null}}}}')
    return "--from", report


def test_a_rebuild_on_a_login_node_keeps_them(clone, tmp_path):
    clone.run("build-all", DEFAULT, "--gpu", "V100")
    clone.change_answer(43)
    assert "No GPU was found" not in clone.run("build-all", DEFAULT, *no_gpu(clone, tmp_path))
    clone.run("build-all", *no_gpu(clone, tmp_path))
    assert (archs(clone), archs(clone, FALLBACK)) == ("7.0", "7.0")


def test_another_node_adds_its_own_until_arch_says_otherwise(clone):
    clone.run("build-all", "--gpu", "V100")
    assert "keeps the archs" in clone.build()
    assert (archs(clone), archs(clone, FALLBACK)) == ("7.0;8.6", "7.0;8.6")
    assert clone.run("build-all", "--gpu", "V100").count("is up to date") == 2

    clone.run("rollback", DEFAULT)
    clone.run("build-all", DEFAULT, "--gpu", "V100")
    assert archs(clone) == "7.0;8.6"

    clone.build(DEFAULT, "--arch", "8.6")
    assert "up to date" in clone.build(DEFAULT)
    assert archs(clone) == "8.6"

    clone.run("rollback", DEFAULT)
    assert "up to date" in clone.build(DEFAULT)
    assert archs(clone) == "7.0;8.6"
