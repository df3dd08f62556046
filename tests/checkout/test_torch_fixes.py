"""The fixes that need torch, numpy or spconv, in the `cpu` environment."""

import pytest

from pcdet_attach import kitti_eval, stock
from pcdet_env.base import project
from pcdet_env.workspace.home import Workspace


def test_losses_train_in_the_checkout_and_torch_is_as_usual_elsewhere(torch_bench):
    root = torch_bench.attach()
    torch_bench.write(root / "pcdet/old.py", "import numpy as np\nTYPES = np.int, np.float, np.NaN")
    script = """
        import numpy, pytest, torch, torch.nn.functional as F
        usual = F.binary_cross_entropy, torch.load, torch.sigmoid
        from pcdet import old
        from pcdet.utils.detector import loss

        assert old.TYPES[:2] == (int, float) and not hasattr(numpy, "int")
        logits, labels = torch.tensor([0.5, -1.0, 2.0]), torch.tensor([1.000005, 0.25, -1.0])
        right = F.binary_cross_entropy_with_logits(logits[:2], torch.tensor([1, 0.25]), reduction="sum")
        assert torch.allclose(loss(logits, labels), right)

        # In 16 bits this sigmoid is exactly 1.
        sure = torch.tensor([12.0], dtype=torch.bfloat16, requires_grad=True)
        with torch.autocast("cpu"):
            wrong = loss(sure, torch.zeros(1))
        wrong.backward()
        assert abs(wrong.item() - 12) < 0.05 and abs(sure.grad.item() - 1) < 0.01

        assert "between 0 and 1" in str(pytest.raises(RuntimeError, loss, logits, 2 * labels).value)
        assert usual == (F.binary_cross_entropy, torch.load, torch.sigmoid)
        assert torch.jit.script(torch.nn.BCELoss())(torch.ones(1), torch.ones(1)) == 0
        F.binary_cross_entropy(logits.sigmoid(), labels)
    """
    error = torch_bench.script(torch_bench.folder, script, status=1).stderr
    assert "elements of target should be between 0 and 1" in error.splitlines()[-1]


def test_the_checkout_can_hold_pickle_script_and_trace_the_functions_that_are_fixed(torch_bench):
    script = """
        import copy, inspect, pickle, torch, yaml, torch.nn.functional as F

        class Head(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.activation, self.loss = torch.sigmoid, F.binary_cross_entropy

            def forward(self, x, target):
                held = self.loss(self.activation(x), target)
                return held + F.binary_cross_entropy(torch.sigmoid(x), target)

        head, x, target = Head(), torch.tensor([0.5, -1.0]), torch.tensor([1.0, 0.0])
        right = 2 * F.binary_cross_entropy_with_logits(x, target)
        compiled = torch.compile(head, backend="eager", fullgraph=True)
        unpickled = pickle.loads(pickle.dumps(head))
        for made in (unpickled, torch.jit.script(head), torch.fx.symbolic_trace(head), compiled):
            assert torch.allclose(made(x, target), right)
        assert torch.allclose(head(x, torch.tensor([1.0, -1.0])), right)
        assert F.binary_cross_entropy(x.sigmoid().bfloat16(), target.bfloat16()).dtype == torch.bfloat16
        with torch.autocast("cpu"):
            assert torch.allclose(pickle.loads(pickle.dumps(Head()))(x, target), right)
            assert torch.allclose(torch.fx.symbolic_trace(head)(x, target), right)
            assert torch.allclose(compiled(x, target), right)

        for load in (torch.load, yaml.load):
            assert pickle.loads(pickle.dumps(load)).__name__ == copy.deepcopy(load).__name__ == "load"
        assert "weights_only" in inspect.signature(torch.load).parameters
    """
    torch_bench.script(torch_bench.attach(), script)


def check_resuming(bench, refuses):
    train = bench.attach() / "tools/train.py"
    script = """
        import fractions, numpy, torch
        from pcdet.utils.detector import load_params_with_optimizer

        for name, rate in (("stock", numpy.float64(0.1)), ("odd", fractions.Fraction(1, 10))):
            torch.save({"epoch": 7, "lr": rate}, name, _use_new_zipfile_serialization=False)
        open("cut", "wb").write(open("stock", "rb").read()[:150])
        allowed = getattr(torch.serialization, "get_safe_globals", list)
        before = set(allowed())
        assert load_params_with_optimizer("stock") == {"epoch": 7, "lr": 0.1}
        assert set(allowed()) == before
    """
    bench.script(bench.folder, script)
    damaged = bench.run(train, "--resume", "cut")
    assert "cannot resume from cut" in damaged.stderr and "from epoch 0" in damaged.stdout
    if refuses:
        refused = bench.run(train, "--resume", "odd", status=1)
        assert "Fraction" in refused.stderr and "training" not in refused.stdout


def test_a_checkpoint_that_cannot_be_resumed_is_reported(torch_bench):
    check_resuming(torch_bench, refuses=False)


@pytest.mark.full
def test_resuming_under_weights_only(bench):
    if not (prefix := Workspace.open(project.root()).current("torch210-cu129")):
        pytest.skip("needs torch210-cu129, which test-full does not build")
    bench.python = prefix / "bin" / "python"
    check_resuming(bench, refuses=True)


def test_kitti_overlaps_are_exact(torch_bench):
    root = torch_bench.attach()
    for file in kitti_eval.FILES:
        torch_bench.add_stock_code(root, file, "import numba_with_cuda", "")
    script = """
        import cv2, numpy as np
        from pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou import rotate_iou_gpu_eval as overlap
        from pcdet.datasets.once.once_eval import iou_utils

        assert iou_utils.rotate_iou_gpu_eval is overlap
        random = np.random.default_rng(0)
        a, b = (random.uniform([0, 0, 0.5, 0.5, -7], [9, 9, 5, 5, 7], (n, 5)) for n in (40, 60))
        rectangle = lambda box: (box[:2].tolist(), box[2:4].tolist(), -np.degrees(box[4]))
        corners = lambda box: cv2.boxPoints(rectangle(box))
        shared = np.array([[cv2.intersectConvexConvex(corners(p), corners(q))[0] for q in b] for p in a])
        area_a, area_b = (a[:, 2] * a[:, 3])[:, None], b[:, 2] * b[:, 3]
        for criterion, whole in {-1: area_a + area_b - shared, 0: area_b, 1: area_a, 2: 1}.items():
            np.testing.assert_allclose(overlap(a, b, criterion), shared / whole, atol=1e-4)
        assert (overlap(a, b)[shared == 0] == 0).all()
        np.testing.assert_allclose(overlap(a, a).diagonal(), 1, atol=1e-6)
        upright = np.array([[0, 0, 4, 2, 0], [0, 0, 2, 4, np.pi / 2], [4, 0, 4, 2, 0], [0, 0, 0, 0, 0]])
        np.testing.assert_allclose(overlap(upright[:1], upright), [[1, 1, 0, 0]], atol=1e-6)
        assert overlap(a[:0], b).shape == (0, 60) and overlap(a, b[:0]).shape == (40, 0)
    """
    assert torch_bench.script(torch_bench.folder, script).stderr == ""


def test_a_changed_kitti_kernel_is_used_and_never_replaced_in_silence(torch_bench):
    torch_bench.attach()
    script = (
        "import pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou as r; print(r.rotate_iou_gpu_eval)"
    )
    assert "without your changes" in torch_bench.run("-c", script).stderr
    torch_bench.write(torch_bench.libraries / "numba_with_cuda.py", "overlap = 'theirs'")
    assert torch_bench.run("-c", script).stdout == "theirs\n"


def test_the_demo_draws_a_picture_unless_a_window_can_open(torch_bench):
    demo = torch_bench.attach() / "tools/demo.py"
    assert "bev_0001.png" in torch_bench.run(demo, DISPLAY=":0").stdout  # no viewer
    torch_bench.write(torch_bench.libraries / "open3d.py", "raise ImportError('libGL.so.1')")
    assert "bev_0002.png" in torch_bench.run(demo).stdout  # by way of mayavi
    torch_bench.write(torch_bench.libraries / "open3d.py", "def open_window(): print('window')")
    assert "bev_0003.png" in torch_bench.run(demo).stdout
    assert torch_bench.run(demo, DISPLAY=":0").stdout == "window\n"
    # The scene spans x from -5 to 65 m and y from -25 to 25 m, at 20 pixels a metre.
    script = """
        from PIL import Image
        picture = Image.open("bev_0001.png")
        assert picture.size == (1000, 1400)
        assert max(picture.getpixel((x, 400)) for x in range(278, 283)) == (0, 255, 0)  # the car's left side
        assert min(picture.getpixel((100, 100))) > 100 and picture.getpixel((500, 700)) == (0, 0, 0)
    """
    torch_bench.script(torch_bench.folder, script)


def test_spconv_1_code_and_checkpoints_run_on_spconv_2(torch_bench):
    script = """
        import pickle, numpy as np, spconv, torch
        from spconv.utils import VoxelGeneratorV2

        class Net(spconv.SparseModule):
            def __init__(self):
                super().__init__()
                self.conv = spconv.SubMConv3d(4, 5, 3, bias=False)

            def load(self, path):
                self.load_state_dict(torch.load(path)["model_state"])

        generator = VoxelGeneratorV2([1, 1, 1], [0, 0, 0, 4, 4, 4], max_num_points=2)
        points = np.array([[0.5, 1.5, 2.5, 7], [1.5, 1.5, 2.5, 9]], np.float32)
        generator.generate(points)
        voxels = pickle.loads(pickle.dumps(generator)).generate(points)
        assert voxels["coordinates"].tolist() == [[2, 1, 0], [2, 1, 1]]

        net, old_layout = Net(), torch.randn(3, 3, 3, 4, 5)
        torch.save({"model_state": {"conv.weight": old_layout}}, "old.pth")
        net.load("old.pth")
        indices = torch.nn.functional.pad(torch.from_numpy(voxels["coordinates"]), (1, 0))
        x = spconv.SparseConvTensor(torch.zeros(2, 4), indices, [4, 4, 4], 1)
        x.features = torch.from_numpy(points)
        dense = torch.nn.functional.conv3d(x.dense(), old_layout.permute(4, 3, 0, 1, 2), padding=1)
        assert torch.allclose(net.conv(x).features, dense[0, :, 2, 1, :2].T, atol=1e-4)
        print("same")
    """
    assert torch_bench.script(torch_bench.attach(), script).stdout.endswith("same\n")


def test_every_kernel_of_a_spconv_1_checkpoint_and_its_moments_keep_their_meaning(torch_bench):
    root = torch_bench.attach()
    torch_bench.write(root / "pcdet/utils/spconv_utils.py", "")  # a checkout that knows spconv 2
    script = """
        import torch, spconv.pytorch as spconv

        class Net(torch.nn.ModuleList):
            def load(self, path, optimizer):
                saved = torch.load(path)
                self.load_state_dict(saved["model_state"])
                optimizer.load_state_dict(saved["optimizer_state"])

        def save(path, kernels):
            old = torch.nn.ParameterList(kernels)
            optimizer = torch.optim.SGD(old.parameters(), lr=0, momentum=0.9)
            sum(kernel.square().sum() / 2 for kernel in old).backward()
            optimizer.step()  # so each moment equals its kernel
            state = {f"{number}.weight": kernel.data for number, kernel in enumerate(old)}
            torch.save({"model_state": state, "optimizer_state": optimizer.state_dict()}, path)

        # The last kernel has the same shape in both layouts.
        shapes = [(1, 2, 3), (3, 2, 3), (3, 3, 3)]
        net = Net(spconv.SubMConv3d(inputs, outputs, size, bias=False) for size, inputs, outputs in shapes)
        kernels = [torch.randn(size, size, size, inputs, outputs) for size, inputs, outputs in shapes]
        save("old.pth", kernels)
        optimizer = torch.optim.SGD(net.parameters(), lr=0, momentum=0.9)
        for path in ("old.pth", "new.pth"):
            net.load(path, optimizer)
            for layer, kernel in zip(net, kernels):
                indices = torch.tensor([[0, 1, 1, 1], [0, 1, 1, 2]], dtype=torch.int32)
                x = spconv.SparseConvTensor(torch.randn(2, layer.in_channels), indices, [4, 4, 4], 1)
                dense = torch.nn.functional.conv3d(x.dense(), kernel.permute(4, 3, 0, 1, 2), padding="same")
                assert torch.allclose(layer(x).features, dense[0, :, 1, 1, 1:3].T, atol=1e-4)
                assert torch.equal(optimizer.state[layer.weight]["momentum_buffer"], layer.weight)
            save("new.pth", [layer.weight.detach().clone() for layer in net])
    """
    torch_bench.script(root, script)


def test_the_real_ops_serve_a_stock_module(torch_bench):
    torch_bench.attach()
    script = """
        import torch
        from pcdet.ops.iou3d_nms.iou3d_nms_utils import iou3d_nms_cuda
        boxes, iou = torch.tensor([[0.0, 0, 0, 4, 2, 1, 0], [2, 0, 0, 4, 2, 1, 0]]), torch.zeros(2, 2)
        iou3d_nms_cuda.boxes_iou_bev_cpu(boxes, boxes, iou)
        print(round(iou[0, 1].item(), 3))
    """
    assert torch_bench.script(torch_bench.folder, script).stdout == "0.333\n"


def test_the_printed_command_builds_a_changed_module_which_is_then_used(torch_bench, run_in):
    root = torch_bench.attach()
    source = """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "iou3d_nms_cuda", "the fork's own"};
        PyMODINIT_FUNC PyInit_iou3d_nms_cuda() { return PyModule_Create(&module); }
    """
    torch_bench.write(root / "pcdet/ops/iou3d_nms/src/iou3d_nms.cpp", source)
    built = run_in("cpu", "bash", "-c", stock.build_command(root))
    assert built.returncode == 0, built.stderr
    use = ("-c", "from pcdet.ops.iou3d_nms import iou3d_nms_cuda; print(iou3d_nms_cuda.__doc__)")
    assert torch_bench.run(*use).stdout == "the fork's own\n"
    [library] = root.glob("pcdet/ops/iou3d_nms/*.so")
    library.write_text("no longer loads")
    assert stock.build_command(root) in torch_bench.run(*use, status=1).stderr
