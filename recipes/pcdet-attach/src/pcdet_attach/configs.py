"""Faults that stop single stock configs."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .scope import Scope, notice, version_of

_NO_PLANES = "KITTI's planes/ folder is missing or incomplete, so sampled objects are not put on the road."
_config_folder: ContextVar[Path] = ContextVar("config_folder")


def cast_dsvt_mask(scope: Scope) -> None:
    def casting(usual: Any) -> Callable[..., object]:
        def forward(self: object, x: object, key_padding_mask: Any) -> object:
            if key_padding_mask is not None and not key_padding_mask.is_floating_point():
                key_padding_mask = key_padding_mask.bool()
            return usual(self, x, key_padding_mask)

        return forward

    scope.replace("pcdet/models/backbones_3d/dsvt.py", "Stage_ReductionAtt_Block.forward", casting)


def decode_pillarnet_anchors(scope: Scope) -> None:
    def deferring_to_base(usual: Any) -> Callable[..., object]:
        def post_processing(self: Any, batch_dict: dict[str, object]) -> object:
            # A centre head leaves finished boxes. An anchor head's need the NMS of the detectors' base class.
            if "final_box_dicts" in batch_dict:
                return usual(self, batch_dict)
            return super(usual.__globals__["PillarNet"], self).post_processing(batch_dict)

        return post_processing

    scope.replace("pcdet/models/detectors/pillarnet.py", "PillarNet.post_processing", deferring_to_base)


def find_base(scope: Scope) -> None:
    def noting_folder(usual: Any) -> Callable[..., object]:
        def cfg_from_yaml_file(cfg_file: str, config: object) -> object:
            token = _config_folder.set(Path(os.fsdecode(cfg_file)).parent)
            try:
                return usual(cfg_file, config)
            finally:
                _config_folder.reset(token)

        return cfg_from_yaml_file

    def looking_there(usual: Any) -> Callable[..., object]:
        def merge_new_config(config: object, new_config: dict[str, Any]) -> object:
            base, folder = new_config.get("_BASE_CONFIG_"), _config_folder.get(None)
            if base and folder and not Path(base).exists() and (folder / base).exists():
                new_config = new_config | {"_BASE_CONFIG_": str(folder / base)}
            return usual(config, new_config)

        return merge_new_config

    scope.replace("pcdet/config.py", "cfg_from_yaml_file", noting_folder)
    scope.replace("pcdet/config.py", "merge_new_config", looking_there)


def _uses_planes(sampler: object) -> bool:
    return bool(getattr(sampler, "sampler_cfg", {}).get("USE_ROAD_PLANE"))


def allow_no_planes(scope: Scope) -> None:
    def sampling_without(usual: Any) -> Callable[..., object]:
        def __call__(self: Any, data_dict: dict[str, object]) -> object:
            if "road_plane" in data_dict or not _uses_planes(self):
                return usual(self, data_dict)
            notice(_NO_PLANES)
            self.sampler_cfg["USE_ROAD_PLANE"] = False
            try:
                return usual(self, data_dict)
            finally:
                self.sampler_cfg["USE_ROAD_PLANE"] = True

        return __call__

    def saying_so_early(usual: Any) -> Callable[..., object]:
        """Before the loader's workers start, or each would say it in every epoch."""

        def __init__(self: Any, *args: object, **kwargs: object) -> None:
            usual(self, *args, **kwargs)
            if any(
                map(_uses_planes, getattr(getattr(self, "data_augmentor", None), "data_augmentor_queue", ()))
            ):
                with_plane = {path.stem for path in (self.root_split_path / "planes").glob("*.txt")}
                frames = {
                    info["point_cloud"]["lidar_idx"] for info in self.kitti_infos if "point_cloud" in info
                }
                if frames - with_plane:
                    notice(_NO_PLANES)

        return __init__

    scope.replace(
        "pcdet/datasets/augmentor/database_sampler.py", "DataBaseSampler.__call__", sampling_without
    )
    scope.replace("pcdet/datasets/kitti/kitti_dataset.py", "KittiDataset.__init__", saying_so_early)


def stack_camera_settings(scope: Scope) -> None:
    def as_objects(usual: Any) -> Callable[..., object]:
        def crop_image(self: object, input_dict: object) -> object:
            # Each row mixes numbers with a tuple. Up to 1.23, numpy made such an array when collating.
            sample = usual(self, input_dict)
            if version_of("numpy") >= (1, 24):
                sample["img_process_infos"] = sys.modules["numpy"].array(sample["img_process_infos"], object)
            return sample

        return crop_image

    scope.replace("pcdet/datasets/nuscenes/nuscenes_dataset.py", "NuScenesDataset.crop_image", as_objects)


def train_test_only_configs(scope: Scope) -> None:
    def flipping_only_in_tests(usual: Any) -> Callable[..., object]:
        def transform_points_to_voxels(
            self: Any, data_dict: object = None, config: Any = None, **kwargs: object
        ) -> object:
            # The three mirrored copies of a scene have no labels.
            if self.training and config and config.get("DOUBLE_FLIP"):
                notice("DOUBLE_FLIP is for testing, so training does without it.")
                config = type(config)({**config, "DOUBLE_FLIP": False})
            return usual(self, data_dict, config, **kwargs)

        return transform_points_to_voxels

    def training_first_stage(usual: Any) -> Callable[..., object]:
        def forward(self: Any, batch_dict: object) -> object:
            if not self.training:
                return usual(self, batch_dict)
            notice("MPPNetE2E has no loss for its RoI head, so only its first stage is trained.")
            modules = self.module_list
            self.module_list = [module for module in modules if module is not self.roi_head]
            self.reset_memorybank()  # training draws its frames at random
            try:
                return usual(self, batch_dict)
            finally:
                self.module_list = modules

        return forward

    processor = "pcdet/datasets/processor/data_processor.py"
    scope.replace(processor, "DataProcessor.transform_points_to_voxels", flipping_only_in_tests)
    scope.replace("pcdet/models/detectors/mppnet_e2e.py", "MPPNetE2E.forward", training_first_stage)


def move_mppnet_lengths(scope: Scope) -> None:
    def moving(usual: Any) -> Callable[..., object]:
        def sample_rois_for_mppnet(self: object, batch_dict: dict[str, Any]) -> object:
            # They are made on the CPU and indexed from the GPU, which torch allowed up to 1.12.
            batch_dict["valid_length"] = batch_dict["valid_length"].to(batch_dict["trajectory_rois"].device)
            return usual(self, batch_dict)

        return sample_rois_for_mppnet

    scope.replace(
        "pcdet/models/roi_heads/mppnet_head.py", "ProposalTargetLayerMPPNet.sample_rois_for_mppnet", moving
    )
