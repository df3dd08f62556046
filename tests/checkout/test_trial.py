"""`test-checkout`, on a checkout whose configs pass and fail in each way."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from pcdet_env.base import project
from pcdet_env.checkout import reference
from pcdet_env.checkout.trial import Outcome, Setting


@pytest.fixture
def root(tmp_path):
    source, ignored = Path(__file__).with_name("trainable"), shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(source, tmp_path / "it's my $fork", ignore=ignored))


@pytest.fixture
def run(root, cpu_python):
    def run(*arguments, status):
        command = [
            project.root() / "bin/pcdet-env",
            "test-checkout",
            root,
            "--python",
            cpu_python,
            *arguments,
        ]
        done = subprocess.run(command, cwd=root.parent, capture_output=True, text=True)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
        rows = (line.split(maxsplit=2) for line in done.stdout.splitlines() if " cfgs/" in line)
        return {Path(config).stem: f"{verdict} {detail}" for verdict, config, detail in rows} or done.stderr

    return run


def write_configs(root, **texts):
    for name, text in texts.items():
        (root / f"tools/cfgs/{name}.yaml").write_text(text)


def files_of(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_each_config_gets_a_line_whatever_the_others_do_and_losses_are_compared(root, run):
    (infos := root / "real.pkl").write_text("the user's own data")
    common = root / "tools/cfgs/dataset_configs/common.yaml"
    common.write_text(common.read_text().replace("infos.pkl", json.dumps(str(infos))))
    write_configs(
        root,
        a="MODEL: {CRASH: true}",
        b="MODEL: {WEIGHT: 1}",
        c="MODEL: {WEIGHT: .nan}",
        d="MODEL: {}",
        e="MODEL: {URL: weights.invalid}",
        f="{MODEL: {}, DATA_CONFIG: {DATASET: Mine}}",
        g="MODEL: {WEIGHT: 2}",
        h="MODEL: [",
    )
    before, lines = files_of(root), run("--save", "saved.json", status=1)
    assert files_of(root) == before
    for name, start, end in [
        ("a", "FAILED Python was killed", "memory"),
        ("b", "ok loss", "with no reference"),
        ("c", "FAILED training", "loss is nan"),
        ("d", "FAILED training: AttributeError", "(pcdet/models.py:18)"),
        ("e", "FAILED building the model", "downloads nothing (pcdet/models.py:25)"),
        ("f", "skipped", "Mine"),
        ("h", "FAILED reading the config", "(pcdet/config.py:8)"),
    ]:
        assert lines[name].startswith(start) and lines[name].endswith(end), lines[name]

    saved = reference.read(root.parent / "saved.json")
    saved.outcomes["cfgs/g.yaml"].figures["error"] *= 1.01
    reference.save(root.parent / "saved.json", saved.setting, saved.outcomes)
    (root / "pcdet/__init__.py").write_text("# A remark is no change of code.")
    lines = run("g.yaml", root / "tools/cfgs/b.yaml", "--compare", "saved.json", status=1)
    assert lines["b"].endswith("within 0.001% of the reference") and lines["g"].startswith("WRONG error is")

    models = root / "pcdet/models.py"
    models.write_text(models.read_text().replace("square", "abs"))
    assert run("b.yaml", "--compare", "saved.json", status=0)["b"].startswith("differs")


def test_bad_requests_are_refused_with_the_cause(root, run):
    assert "holds no model config" in run(status=1)
    write_configs(root, a="MODEL: {WEIGHT: 1}")
    assert "'voxel' in its path" in run("voxel", status=1)
    assert "--save" in run("--compare", root / "tools/cfgs/a.yaml", status=1)
    assert "Cannot save" in run("--save", "absent/saved.json", status=1)
    (root / "pcdet/models.py").write_text("import absent_library")
    assert "No module named 'absent_library'" in run(status=1).splitlines()[-2]


@pytest.mark.parametrize(
    ("figure", "factor", "device", "is_too_large"),
    [
        ("point_loss", 1.002, "CPU", True),
        ("rcnn_loss", 1.02, "CPU", False),
        ("rcnn_loss", 0.95, "CPU", True),
        ("gradient norm", 1.2, "CPU", True),
        ("point_loss", 1.1, "H100", False),
        ("point_loss", 1 / 160, "H100", True),
    ],
)
def test_each_figure_has_the_tolerance_of_its_kind(figure, factor, device, is_too_large):
    figures = {"loss": 3.0, "point_loss": 1.0, "rcnn_loss": 2.0, "gradient norm": 50.0}
    saved = reference.Reference(1, Setting({}, "CPU", "code"), {"a": Outcome("config", figures)})
    found = Outcome("config", figures | {figure: figures[figure] * factor})
    worst = reference.largest_difference(saved, Setting({}, device, "code"), found)
    assert (worst.figure, worst.is_too_large) == (figure, is_too_large)


def test_the_reference_holds_every_stock_config_with_the_libraries_of_its_day():
    stock = reference.read(reference.STOCK)
    days = {name: version.rsplit(".", 1)[0] for name, version in stock.setting.libraries.items()}
    assert days == {"torch": "1.13", "numpy": "1.23", "kornia": "0.6"}
    assert len({outcome.inputs for outcome in stock.outcomes.values() if outcome.figures}) == 58
