"""What is added and set aside, and what `uninstall` spares. Real uv, and small wheels in a folder."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from pcdet_env.base.errors import UserError
from pcdet_env.export import needs
from pcdet_env.export.environment import Contents, open_environment
from pcdet_env.export.install import apply_plan
from pcdet_env.export.install_plan import plan_install
from pcdet_env.export.packages import packages
from pcdet_env.export.staging import Installer
from pcdet_env.export.transaction import changing
from pcdet_env.export.wheel_folder import SavedWheels
from pcdet_env.export.wheel_set import Wheel
from pcdet_env.model.version import Version as V
from pcdet_env.store.uv import UvFailed

OURS = {
    "spconv": Wheel("spconv", "2.3.8+pcdet.a"),
    "torch_scatter": Wheel("pcdet-torch-scatter", "2+pcdet.a"),
}
CONTENTS = Contents(V("2.1.0"), None, (), None, V("1.24.4"), frozenset({*packages().imported, "torchvision"}))


class Bench:
    def __init__(self, venv, folder, write_wheel):
        self.venv, self.index, self._folder, self._write = venv, folder / "index, 1", folder, write_wheel
        self.offer("spconv", OURS["spconv"].version, {"spconv/__init__.py": "ours"})
        self.offer("pcdet-torch-scatter", OURS["torch_scatter"].version, {"torch_scatter.py": "ours"})
        venv.add("torch", "2.1.0a0+nv", {"torch/__init__.py": ""})
        venv.add("numpy", "1.24.4", {"numpy/__init__.py": ""})
        for name in packages().required:
            venv.add(name, "99")

    def offer(self, *arguments, **options):
        self._write(self.index, *arguments, **options)

    def install(self, lacking=(), working=(), **variables):
        environment = open_environment(self.venv.python, {"PATH": os.defpath, **variables})
        options = ["--no-index", "--no-cache", f"--find-links={self.index.as_uri()}"]
        installer = Installer(environment.python, str(environment.version), options)
        contents = replace(CONTENTS, working=CONTENTS.working.union(working).difference(lacking))
        wheels = SavedWheels(self.index, None, (), OURS)
        shutil.rmtree(self._folder / "plan", ignore_errors=True)
        plan = plan_install(environment, contents, wheels, installer, self._folder / "plan")
        with changing(environment.site) as change:
            apply_plan(change, plan, self.index, environment, installer)
        return plan


@pytest.fixture
def bench(empty_venv, tmp_path, write_wheel):
    return Bench(empty_venv, tmp_path, write_wheel)


def test_what_is_present_stays_if_any_release_allows_that(bench):
    bench.venv.add("pillow", "8.0")
    for name, version in (("numpy", "2.2"), ("pillow", "11.0")):
        bench.offer(name, version)
    bench.offer("scikit-image", "0.20", requires=["pillow>=8", "numpy>=1.21"])
    bench.offer("scikit-image", "0.24", requires=["pillow>=10"])
    assert bench.install(lacking=["skimage"]).others == {"scikit-image": "0.20"}


def test_something_too_old_is_upgraded_within_what_the_others_require_and_put_back(bench):
    bench.venv.add("pillow", "8.0", {"PIL/old.py": ""})
    bench.venv.add("viewer", "1", requires=["pillow<11", "numpy>=2", "absent"])  # two are unmet already
    for version in ("10.0", "11.0"):
        bench.offer(
            "pillow", version, {"PIL/new.py": "", f"pillow-{version}.data/scripts/show": "#!python\n"}
        )
    bench.offer("scikit-image", "0.24", requires=["pillow>=10"])
    before = bench.venv.snapshot()
    assert bench.install(lacking=["skimage"]).others == {"pillow": "10.0", "scikit-image": "0.24"}
    assert [path.name for path in (bench.venv.site / "PIL").iterdir()] == ["new.py"]
    assert str(bench.venv.python) in (bench.venv.folder / "bin" / "show").read_text()
    assert "Put back: pillow\n" in bench.venv.pcdet_env("uninstall")
    assert bench.venv.snapshot() == before


@pytest.mark.parametrize("need", ["numpy>=2", "torch>=2.4"])
def test_torch_and_numpy_are_never_changed(bench, need):
    bench.offer("numpy", "2.2")
    bench.offer("torch", "2.5")
    bench.offer("numba", "0.61", requires=[need])
    with pytest.raises(UvFailed, match=need):
        bench.install(lacking=["numba"])


def test_a_module_that_does_not_import_is_replaced_and_one_that_does_is_kept(bench):
    bench.venv.add("opencv-python", "4.8", {"cv2/__init__.py": "needs libGL"})
    bench.venv.add("torch-scatter", "2.1.2", {"torch_scatter/__init__.py": ""})
    bench.offer("opencv-python-headless", "4.8", {"cv2/__init__.py": ""})
    plan = bench.install(lacking=["cv2"], working=["torch_scatter"])
    assert list(plan.ours) == ["spconv"] and [each.name for each in plan.leaving] == ["opencv-python"]
    bench.install()
    assert (
        not (bench.venv.site / "torch_scatter").exists() and (bench.venv.site / "torch_scatter.py").exists()
    )


def test_every_kind_of_spconv_is_set_aside_and_comes_back(bench):
    venv = bench.venv
    venv.add("spconv-cu118", "2.3.6", {"spconv/__init__.py": "", "spconv_cu118.libs/libcudart.so": ""})
    venv.add("spconv", "2.3.6", {"spconv/__init__.py": ""})
    venv.write(
        {"spconv/core_cc.so": "built in place", "spconv.egg-link": "/src", "spconv_cu120-1.dist-info/X": ""}
    )
    record = venv.folder / "conda-meta" / "spconv-2.3.6-cuda_0.json"
    record.parent.mkdir()
    metadata = venv.site / "spconv-2.3.6.dist-info" / "METADATA"
    record.write_text(json.dumps({"files": [str(metadata.relative_to(venv.folder))]}))
    before = venv.snapshot()
    bench.install()
    left = {path.name for path in (*venv.site.glob("spconv*"), *venv.site.glob("spconv/*"))}
    assert left == {"spconv", "__init__.py", "spconv-2.3.8+pcdet.a.dist-info"} and not record.exists()
    installed = venv.snapshot()
    assert "Put back: spconv, spconv-cu118" in venv.pcdet_env("uninstall", "--dry-run")
    assert venv.snapshot() == installed
    venv.pcdet_env("uninstall")
    assert venv.snapshot() == before
    assert "nothing to undo" in venv.pcdet_env("uninstall")


def test_a_variant_that_pip_wrote_over_ours_is_replaced_again_and_is_what_comes_back(bench):
    bench.venv.add("spconv-cu118", "2.3.6", {"spconv/__init__.py": "first"})
    bench.install()
    bench.venv.add("spconv-cu120", "2.3.6", {"spconv/__init__.py": "second"})
    assert "spconv" in bench.install().ours
    assert (bench.venv.site / "spconv/__init__.py").read_text() == "ours"
    bench.venv.pcdet_env("uninstall")
    assert (bench.venv.site / "spconv/__init__.py").read_text() == "second"
    assert [path.name for path in bench.venv.site.glob("spconv*info")] == ["spconv_cu120-2.3.6.dist-info"]


def test_uninstall_keeps_what_the_user_upgraded_or_came_to_need(bench):
    venv = bench.venv
    for name in ("scipy", "tqdm", "easydict"):
        bench.offer(name, "1", {f"{name}/__init__.py": "1"})
    bench.install(lacking=["scipy", "tqdm", "easydict"])
    shutil.rmtree(venv.site / "tqdm-1.dist-info")
    venv.add("tqdm", "2", {"tqdm/__init__.py": "2"})
    venv.add("nuscenes-devkit", "1", requires=["scipy", "spconv"])
    assert "Keep, for what you installed since: scipy, tqdm\n" in venv.pcdet_env("uninstall")
    left = {path.parent.name: path.read_text() for path in venv.site.glob("*/__init__.py")}
    assert left == {"torch": "", "numpy": "", "scipy": "1", "tqdm": "2"}


def test_a_spconv_that_comes_first_on_the_path_is_named(bench, tmp_path):
    (tmp_path / "src/spconv").mkdir(parents=True)
    (tmp_path / "src/spconv/__init__.py").touch()
    with pytest.raises(UserError, match="src/spconv comes before"):
        bench.install(PYTHONPATH=str(tmp_path / "src"))


@pytest.mark.parametrize(
    ("cuda", "wheels", "files", "added"),
    [
        ("12.1", ["nvidia-cuda-runtime-cu12", "nvidia-cuda-nvrtc-cu12"], [], []),
        ("11.8", [], [], ["nvidia-cuda-runtime-cu11==11.8.*", "nvidia-cuda-nvrtc-cu11==11.8.*"]),
        ("13.0", [], ["lib/libnvrtc.so.13"], ["nvidia-cuda-runtime==13.0.*"]),
        ("12.6", [], ["lib/libnvrtc.so.12", "include/cuda_fp16.h"], []),
    ],
    ids=["PyPI's", "with private copies", "conda's", "a container's"],
)
def test_nvidias_wheels_are_added_only_where_torch_does_not_bring_them(tmp_path, cuda, wheels, files, added):
    for path in (tmp_path / file for file in files):
        path.parent.mkdir(exist_ok=True)
        path.touch()
    contents = replace(CONTENTS, cuda=V(cuda), cuda_runtime_folder=tmp_path / "lib" if files else None)
    assert [
        each for each in needs.requirements_of(contents, dict.fromkeys(wheels)) if "nvidia" in each
    ] == added


@pytest.mark.parametrize(
    ("torch", "offered", "added"),
    [("2.1.0", "0.16.0", {"torchvision": "0.16.0"}), ("2.1.0+cu118", "0.16.0", {}), ("2.1.0", "0.17.0", {})],
)
def test_torchvision_is_added_only_if_it_fits(bench, torch, offered, added):
    shutil.rmtree(next(bench.venv.site.glob("torch-*")))
    bench.venv.add("torch", torch, requires=["nvidia-cublas-cu12"])
    bench.offer("torchvision", offered, requires=[f"torch==2.{int(offered[2:4]) - 15}.0"])
    assert bench.install(lacking=["torchvision"]).others == added
