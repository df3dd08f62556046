"""Which checkout runs, and the fixes that need no torch."""

import json
import shutil

import pytest

from pcdet_attach import catalog, stock
from pcdet_env.base.errors import UserError
from pcdet_env.checkout import attachments
from pcdet_env.failures.kinds import all_kinds

WHICH = "import pathlib, pcdet; print(pathlib.Path(pcdet.__file__).resolve().parents[1].name)"
IMPORT_OPS = "from pcdet.ops.iou3d_nms.iou3d_nms_utils import iou3d_nms_cuda as ops; print(ops.__name__)"
KERNEL = "pcdet/ops/iou3d_nms/src/iou3d_nms.cpp"


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_attach_changes_no_file_and_detach_undoes_it(bench):
    root = bench.copy('it\'s "my" 检测 $fork')
    before = contents(root)
    attachments.attach(bench.site, root / "tools")
    assert bench.run("-B", "-c", "import pcdet; print(pcdet.__version__)").stdout == "0.6.0+0000000\n"
    assert attachments.detach(bench.site, None) == [str(root)]
    assert "No module named 'pcdet'" in bench.run("-c", "import pcdet", status=1).stderr
    assert contents(root) == before
    assert not list(bench.site.glob("[!.]*"))


def test_attaching_again_gives_older_builds_the_newer_fixes(bench):
    root = bench.attach()
    (fix := bench.site / attachments.PACKAGE / "depth_loss.py").unlink()
    attachments.attach(bench.site, root)
    assert fix.is_file()


def test_start_up_loads_one_module(bench):
    listing = ("-c", "import sys; print(*sys.modules)")
    before = set(bench.run(*listing).stdout.split())
    root = bench.attach()
    assert set(bench.run(*listing, cwd=root).stdout.split()) - before == {"pcdet_attach"}


def test_the_script_wins_then_the_working_directory_then_the_last_attached(bench):
    first, second, _ = map(bench.attach, ("first", "second", "last"))
    assert bench.script(first / "tools", WHICH, cwd=second).stdout == "first\n"
    assert bench.script(bench.folder, WHICH, cwd=second / "tools").stdout == "second\n"
    assert bench.run("-c", WHICH).stdout == "last\n"
    assert bench.run("-c", f"import sys; sys.path.insert(0, 'first'); {WHICH}").stdout == "first\n"
    attachments.attach(bench.site, second)
    assert bench.run("-c", WHICH).stdout == "second\n"


def test_a_checkout_that_is_not_attached_never_gets_the_pcdet_of_another(bench):
    bench.attach()
    other = bench.copy("other")
    assert f"pixi run attach {other}" in bench.script(other / "tools", WHICH, status=1).stderr
    bench.write(other / "pcdet/version.py", "__version__ = 'built'")
    assert bench.run("-c", WHICH, cwd=other).stdout == "other\n"


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_run_the_checkout_of_their_parent(bench, method):
    first, second = bench.attach("first"), bench.attach("second")
    script = f"""
        import multiprocessing, os, pcdet
        def where(): return pcdet.__file__
        if __name__ == "__main__":
            os.chdir({str(second)!r})
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply_async(where).get(60))
    """
    assert bench.script(bench.folder, script, cwd=first / "tools").stdout == f"{first}/pcdet/__init__.py\n"


def test_a_deleted_checkout_is_named_and_can_be_detached(bench):
    kept, gone = bench.attach("kept"), bench.attach("gone")
    shutil.rmtree(gone)
    assert f"{gone} is gone" in bench.run("-c", WHICH, status=1).stderr
    attachments.detach(bench.site, gone)
    assert list(attachments.attached(bench.site)) == [str(kept)]


def test_fixes_can_be_switched_off_and_stay_so(bench):
    root = bench.attach(off=["Version, numpy_aliases"])
    attachments.attach(bench.site, root)
    assert "pcdet.version" in bench.run("-c", WHICH, status=1).stderr
    attachments.attach(bench.site, root, on=["version"])
    assert attachments.attached(bench.site) == {str(root): ["numpy-aliases"]}
    bench.run("-c", WHICH)
    bench.run("-c", WHICH, status=1, PCDET_ATTACH_OFF="version")


def test_bad_requests_are_refused(bench):
    root = bench.attach()
    for path, off, message in [
        (bench.folder / "absent", [], "does not exist"),
        (bench.libraries, [], "not an OpenPCDet checkout"),
        (root, ["numpy"], "no fix named 'numpy'"),
    ]:
        with pytest.raises(UserError, match=message):
            attachments.attach(bench.site, path, off)
    with pytest.raises(UserError, match="is not attached"):
        attachments.detach(bench.site, bench.copy("OpenPCDet/nested"))
    bench.write(root / "setup.py", "version = '0.1.0+%s' % commit")
    (root / "pcdet/models/bbox_heads").mkdir(parents=True)
    with pytest.raises(UserError, match=r"v0\.1"):
        attachments.attach(bench.site, root)


@pytest.mark.parametrize(("saved", "message"), [(json.dumps({"format": 2}), "newer"), ("[", "damaged")])
def test_an_unusable_list_is_kept_and_breaks_no_other_program(bench, saved, message):
    root = bench.attach()
    bench.write(bench.site / "attached.json", saved)
    with pytest.raises(UserError, match=message):
        attachments.attach(bench.site, root)
    assert message in bench.script(root, "print(1)").stderr


def test_every_fix_names_a_known_failure():
    assert {fix.kind for fix in catalog.FIXES.values() if fix.kind} <= set(all_kinds())


def test_argoverse_is_imported_when_it_is_used(bench):
    root = bench.attach()
    use = "from pcdet.datasets import DATASETS; print('imported'); data = DATASETS['Argo2Dataset']('val');"
    check = "from pcdet.datasets.argo2.argo2_dataset import Argo2Dataset as A; print(type(data) is A);"
    done = bench.run("-c", f"{use}{check} import sys; print('av2' in sys.modules); data.evaluate()", status=1)
    assert done.stdout == "imported\nTrue\nFalse\n"
    assert all("pip install av2" in done.stderr.splitlines()[line] for line in (0, -1))
    bench.write(bench.libraries / "av2/utils/io.py", "print('av2'); read_feather = print")
    done = bench.run("-c", use + check + "data.evaluate()", cwd=root)
    assert (done.stdout, done.stderr) == ("imported\nav2\nTrue\nval\n", "")


def test_torchvision_is_needed_only_when_it_is_called(bench):
    module = "import torchvision\ndef normalize(): return torchvision.transforms.Compose()"
    bench.write(bench.attach() / "pcdet/datasets/processor/data_processor.py", module)
    start = "from pcdet.datasets.processor.data_processor import normalize; print('imported');"
    done = bench.run("-c", start + "normalize()", status=1)
    assert done.stdout == "imported\n" and "need torchvision" in done.stderr
    assert "No module named 'torchvision'" in bench.run("-c", start + "import torchvision", status=1).stderr


def test_a_programs_own_stand_in_for_argoverse_is_kept(bench):
    script = """
        import sys, types
        sys.modules["pcdet.datasets.argo2.argo2_dataset"] = types.SimpleNamespace(Argo2Dataset="own")
        from pcdet.datasets import DATASETS
        print(DATASETS["Argo2Dataset"])
    """
    assert bench.script(bench.attach(), script).stdout == "own\n"


def test_local_rank_comes_from_either_launcher(bench):
    train = bench.attach() / "tools/train.py"
    assert bench.run(train).stdout == "rank 0\n"
    assert bench.run(train, "--local-rank=2").stdout == "rank 2\n"
    assert bench.run(train, LOCAL_RANK="3").stdout == "rank 3\n"
    assert bench.run(train, "--local", "1", LOCAL_RANK="").stdout == "rank 1\n"
    outside = bench.write(bench.folder / "train.py", "import pcdet\n" + train.read_text())
    assert "unrecognized arguments" in bench.run(outside, "--local-rank=2", status=2).stderr


def test_a_script_may_declare_the_new_spelling_itself(bench):
    script = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--local_rank", type=int)
        parser.add_argument("--local-rank", type=int, dest="new")
        print(parser.parse_args(["--local-rank=1"]).new)
    """
    assert bench.script(bench.attach(), script).stdout == "1\n"


def test_old_python_names_return_only_for_the_checkout(bench):
    root = bench.attach()
    script = "import pcdet, yaml; from collections import Iterable; print(yaml.load('a: 1'))"
    assert bench.script(root, script).stdout == "{'a': 1}\n"
    for folder in (bench.folder, root / "env/lib/site-packages"):
        assert "cannot import name 'Iterable'" in bench.script(folder, script, status=1).stderr


@pytest.fixture
def with_kernel(bench):
    """A checkout with one stock kernel, and a pcdet_ops that is only a name."""
    bench.write(bench.libraries / "pcdet_ops/__init__.py", "")
    bench.write(bench.libraries / "pcdet_ops/compat/iou3d_nms_cuda.py", "")
    root = bench.attach()
    bench.declare_stock(root, bench.write(root / KERNEL, "// stock\n// kernel\n"))
    return root


def test_stock_modules_are_ours_whatever_their_line_ends_and_old_builds(bench, with_kernel):
    (with_kernel / KERNEL).write_bytes(b"// stock\r\n// kernel\r\n")
    bench.write(with_kernel / "pcdet/ops/iou3d_nms/iou3d_nms_cuda.so", "for another torch")
    done = bench.run("-c", IMPORT_OPS)
    assert done.stdout == "pcdet_ops.compat.iou3d_nms_cuda\n"
    assert "bypassing" in done.stderr


@pytest.mark.parametrize("name", [KERNEL, "pcdet/ops/iou3d_nms/src/extra/soft_nms.cu"])
def test_ours_never_stands_in_for_a_kernel_changed_after_attaching(bench, with_kernel, name):
    bench.write(with_kernel / name, "// a better kernel\n")
    error = bench.run("-c", IMPORT_OPS, status=1).stderr
    assert f"{name} differs" in error and stock.build_command(with_kernel) in error


def test_sources_that_setup_py_takes_from_elsewhere_count_too(bench, with_kernel):
    bench.write(with_kernel / "csrc/mine.cu", "")
    setup = "CUDAExtension('pcdet.ops.iou3d_nms.iou3d_nms_cuda', ['csrc/mine.cu'])"
    bench.write(with_kernel / "setup.py", setup)
    assert "csrc/mine.cu differs" in bench.run("-c", IMPORT_OPS, status=1).stderr


def test_an_added_module_asks_to_be_built_and_leaves_the_rest_ours(bench, with_kernel):
    bench.write(with_kernel / "pcdet/ops/dcn/src/dcn.cu", "")
    bench.write(with_kernel / "setup.py", "make_cuda_ext('dcn_cuda', 'pcdet.ops.dcn', ['src/dcn.cu'])")
    done = bench.run("-c", f"{IMPORT_OPS}; from pcdet.ops.dcn import dcn_cuda", status=1)
    assert done.stdout.startswith("pcdet_ops") and stock.build_command(with_kernel) in done.stderr
