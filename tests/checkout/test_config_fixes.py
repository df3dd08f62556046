"""The fixes that single configs need. Each module here has the fault of the one whose name it bears."""

import pytest

from pcdet_attach import depth_loss

CONFIG = """
    import yaml

    def merge_new_config(config, new_config):
        if base := new_config.get("_BASE_CONFIG_"):
            config.update(yaml.safe_load(open(base)))

    def cfg_from_yaml_file(cfg_file, config):
        merge_new_config(config=config, new_config=yaml.safe_load(open(cfg_file)))
        return config
"""
PILLARNET = """
    class Base:
        def post_processing(self, batch_dict):
            return "after NMS"

    class PillarNet(Base):
        def post_processing(self, batch_dict):
            return batch_dict["final_box_dicts"]
"""
SAMPLER = """
    class DataBaseSampler:
        sampler_cfg = {"USE_ROAD_PLANE": True}

        def __call__(self, data_dict):
            return data_dict["road_plane"] if self.sampler_cfg["USE_ROAD_PLANE"] else "as stored"
"""
KITTI = """
    import pathlib, types
    from ..augmentor.database_sampler import DataBaseSampler

    class KittiDataset:
        def __init__(self):
            self.root_split_path, self.kitti_infos = pathlib.Path(), [{"point_cloud": {"lidar_idx": "7"}}]
            self.data_augmentor = types.SimpleNamespace(data_augmentor_queue=[print, DataBaseSampler()])
"""
DEPTH_LOSS = """
    import torch
    from kornia.losses.focal import FocalLoss
    from .balancer import Balancer

    class DDNLoss(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.loss_func, self.balancer = FocalLoss(alpha=0.25, gamma=2.0, reduction="none"), Balancer()

        def forward(self, logits, depths):
            return self.balancer.forward(loss=self.loss_func(logits, depths))
"""
BALANCER = """
    class Balancer:
        def forward(self, loss):
            return loss.mean()
"""


def test_a_base_config_is_found_from_the_working_directory_and_else_from_the_config(bench):
    root = bench.attach()
    bench.add_stock_code(root, "pcdet/config.py", CONFIG, "cfg_from_yaml_file", "merge_new_config")
    bench.write(root / "tools/cfgs/models/a.yaml", "_BASE_CONFIG_: ../data.yaml")
    bench.write(root / "tools/cfgs/data.yaml", "place: beside")
    read = "from pcdet.config import *; print(cfg_from_yaml_file('cfgs/models/a.yaml', {})['place'])"
    assert bench.run("-c", read, cwd=root / "tools").stdout == "beside\n"
    bench.write(root / "data.yaml", "place: as ever")
    assert bench.run("-c", read, cwd=root / "tools").stdout == "as ever\n"


def test_pillarnet_decodes_anchors_only_while_its_function_is_stock(bench):
    root, file = bench.attach(), "pcdet/models/detectors/pillarnet.py"
    bench.add_stock_code(root, file, PILLARNET, "PillarNet.post_processing")
    script = """
        from pcdet.models.detectors.pillarnet import PillarNet
        print(PillarNet().post_processing({"final_box_dicts": "finished"}), PillarNet().post_processing({}))
    """
    bench.write(root / file, PILLARNET.replace('"]', '" ]  # a remark'))
    assert bench.script(root, script).stdout == "finished after NMS\n"
    bench.write(root / file, PILLARNET.replace('"]', '"].upper()'))
    assert "KeyError" in bench.script(root, script, status=1).stderr


def test_kitti_trains_without_planes_and_says_so_once(bench):
    root, folder = bench.attach(), "pcdet/datasets"
    bench.add_stock_code(root, f"{folder}/augmentor/database_sampler.py", SAMPLER, "DataBaseSampler.__call__")
    bench.add_stock_code(root, f"{folder}/kitti/kitti_dataset.py", KITTI, "KittiDataset.__init__")
    script = """
        import multiprocessing, os
        from pcdet.datasets.kitti.kitti_dataset import KittiDataset

        sampler = KittiDataset().data_augmentor.data_augmentor_queue[1]
        frame = {"road_plane": "on the road"}
        for epoch in range(2):
            with multiprocessing.get_context("fork").Pool(1) as workers:
                print(*workers.map(sampler, [frame if os.path.exists("planes") else {}, frame], 2), sep=", ")
    """
    done = bench.script(root, script)
    assert done.stdout == "as stored, on the road\n" * 2 and done.stderr.count("not put on the road") == 1
    bench.write(bench.folder / "planes/7.txt", "")
    assert bench.script(root, script).stderr == ""


def test_configs_that_were_written_for_testing_also_train(bench):
    root = bench.attach()
    processor = """
        class DataProcessor:
            def transform_points_to_voxels(self, data_dict=None, config=None, voxel_generator=None):
                return 4 if config and config["DOUBLE_FLIP"] else 1
    """
    detector = """
        class MPPNetE2E:
            module_list, roi_head = ["first", "second"], "second"

            def reset_memorybank(self):
                self.memory = None

            def forward(self, batch_dict):
                return "+".join(self.module_list)
    """
    names = "DataProcessor.transform_points_to_voxels", "MPPNetE2E.forward"
    bench.add_stock_code(root, "pcdet/datasets/processor/data_processor.py", processor, names[0])
    bench.add_stock_code(root, "pcdet/models/detectors/mppnet_e2e.py", detector, names[1])
    script = """
        from pcdet.datasets.processor.data_processor import DataProcessor
        from pcdet.models.detectors.mppnet_e2e import MPPNetE2E

        processor, model, config = DataProcessor(), MPPNetE2E(), {"DOUBLE_FLIP": True}
        for processor.training, model.training in [(True, True), (False, False)]:
            assert processor.transform_points_to_voxels(data_dict={}, voxel_generator="as in v0.3") == 1
            print(processor.transform_points_to_voxels(config=config), model.forward({}))
    """
    done = bench.script(root, script)
    assert done.stdout == "1 first\n4 first+second\n" and len(done.stderr.splitlines()) == 2


@pytest.fixture
def caddn(torch_bench):
    root = torch_bench.attach()
    torch_bench.add_stock_code(root, depth_loss.LOSS_FILE, DEPTH_LOSS, "DDNLoss.__init__", "DDNLoss.forward")
    torch_bench.add_stock_code(root, depth_loss.BALANCER_FILE, BALANCER, "Balancer.forward")
    return root


def test_the_depth_loss_is_that_of_kornia_0_6_and_a_forks_is_its_own_or_refused(torch_bench, caddn):
    script = f"""
        import importlib, math, pathlib, pickle, pytest, sys, torch

        def depth_loss(old="", new=""):
            name = {depth_loss.LOSS_FILE!r}.removesuffix(".py").replace("/", ".")
            path = pathlib.Path({str(caddn / depth_loss.LOSS_FILE)!r})
            path.write_text(path.read_text().replace(old, new))
            sys.modules.pop(name, None)
            loss = pickle.loads(pickle.dumps(importlib.import_module(name).DDNLoss()))
            return loss(torch.zeros(1, 4, 1, 2), torch.tensor([[[0, 3]]])).item()

        pixel = 0.75**2 * math.log(4)  # each of four classes is as likely
        assert depth_loss() == pytest.approx(0.25 * pixel, rel=1e-4)
        with pytest.raises(ValueError, match="PixelFocalLoss"):
            depth_loss("depths))", "depths) * 1)")
        assert depth_loss(" * 1", ".sum(1)") == pytest.approx((0.75 + 0.25) / 2 * pixel, rel=1e-4)
    """
    torch_bench.run("-B", torch_bench.write(caddn / "script.py", script))


def test_the_faults_that_come_from_newer_libraries_or_from_float16(torch_bench):
    root = torch_bench.attach()
    dsvt = """
        import torch

        class Stage_ReductionAtt_Block(torch.nn.MultiheadAttention):
            def forward(self, x, key_padding_mask):
                return super().forward(x, x, x, key_padding_mask)[1]
    """
    nuscenes = """
        class NuScenesDataset:
            def crop_image(self, input_dict):
                return {"img_process_infos": [[0.5, (0, 0, 4, 4), False, 0]] * 6}
    """
    head = """
        class PVRCNNHead:
            def get_global_grid_points_of_roi(self, rois, grid_size):
                return rois.half() / grid_size
    """
    heat_map = "def clip_sigmoid(x): return x.sigmoid().clamp(max=1 - 1e-4)"
    mppnet = """
        class ProposalTargetLayerMPPNet:
            def sample_rois_for_mppnet(self, batch_dict):
                return batch_dict["valid_length"]
    """
    rotations = """
        import kornia.geometry.conversions as conversions
        import torch

        @torch.jit.script
        def unused(x):
            return conversions.quaternion_to_rotation_matrix(x, conversions.QuaternionCoeffOrder.WXYZ)
    """
    for file, text, name in [
        ("models/backbones_3d/dsvt.py", dsvt, "Stage_ReductionAtt_Block.forward"),
        ("datasets/nuscenes/nuscenes_dataset.py", nuscenes, "NuScenesDataset.crop_image"),
        ("models/model_utils/transfusion_utils.py", heat_map, "clip_sigmoid"),
        ("models/roi_heads/mppnet_head.py", mppnet, "ProposalTargetLayerMPPNet.sample_rois_for_mppnet"),
        ("models/roi_heads/pvrcnn_head.py", head, "PVRCNNHead.get_global_grid_points_of_roi"),
    ]:
        torch_bench.add_stock_code(root, f"pcdet/{file}", text, name)
    torch_bench.write(root / "pcdet/datasets/argo2/argo2_utils/so3.py", rotations)
    script = """
        import numpy, torch
        from pcdet.datasets.argo2.argo2_utils import so3
        from pcdet.datasets.nuscenes.nuscenes_dataset import NuScenesDataset
        from pcdet.models.backbones_3d.dsvt import Stage_ReductionAtt_Block
        from pcdet.models.model_utils.transfusion_utils import clip_sigmoid
        from pcdet.models.roi_heads.mppnet_head import ProposalTargetLayerMPPNet
        from pcdet.models.roi_heads.pvrcnn_head import PVRCNNHead

        attention = Stage_ReductionAtt_Block(4, 1)(torch.ones(3, 1, 4), torch.tensor([[0, 1, 0]]).int())
        assert attention[0, 0].tolist() == [0.5, 0, 0.5]

        settings = NuScenesDataset().crop_image({})["img_process_infos"]
        assert numpy.stack([settings, settings])[1, 5].tolist() == [0.5, (0, 0, 4, 4), False, 0]

        grid, rois = PVRCNNHead().get_global_grid_points_of_roi, torch.tensor([4.0, 1e6])
        assert grid(rois, 2).tolist() == [2, float("inf")]
        with torch.autocast("cpu"):
            assert grid(rois, grid_size=2).tolist() == [2, 500]

        assert 0.9998 < clip_sigmoid(torch.tensor(12.0).half()) < 1

        batch = {"valid_length": torch.ones(1), "trajectory_rois": torch.ones(1, device="meta")}
        assert ProposalTargetLayerMPPNet().sample_rois_for_mppnet(batch_dict=batch).is_meta

        @torch.jit.script
        def elsewhere(x):
            return x
        assert isinstance(elsewhere, torch.jit.ScriptFunction)
    """
    torch_bench.script(root, script)
