"""Writes scenes in the prepared form of each dataset, for the checkout's own dataset classes to read."""

import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from . import cameras, scenes
from .scenes import Array, Scene

Info = dict[str, Any]


def _new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _dump(path: Path, value: object) -> None:
    _new(path).write_bytes(pickle.dumps(value))


def _write_index(root: Path, config: Any, infos: list[Info], listed: Iterable[str] = ()) -> None:
    """Every split holds the same scenes."""
    for names in config.get("INFO_PATH", {}).values():
        _dump(root / names[0], infos)
    lines = "".join(f"{name}\n" for name in listed)
    for split in config.DATA_SPLIT.values():
        _new(root / f"ImageSets/{split}.txt").write_text(lines)


def _numbered(frames: list[Scene]) -> dict[str, Scene]:
    return {f"{number:06}": scene for number, scene in enumerate(frames)}


def _labelled(scene: Scene, config: Any) -> Array:
    has_speed = config.DATASET == "NuScenesDataset" or config.get("TRAIN_WITH_SPEED")
    return scene.boxes if has_speed else scene.boxes[:, :7]


def _kitti(root: Path, config: Any, frames: list[Scene]) -> None:
    folder, infos = root / "training", []
    plane = f"# Plane\nWidth 4\nHeight 1\n0 -1 0 {-scenes.ground_height(config.POINT_CLOUD_RANGE)}\n"
    for frame, scene in _numbered(frames).items():
        scene.points[:, :4].tofile(_new(folder / f"velodyne/{frame}.bin"))
        _new(folder / f"planes/{frame}.txt").write_text(plane)
        cameras.write_kitti_camera(folder, frame)
        image = {"image_shape": np.array(cameras.KITTI_IMAGE_SHAPE, np.int32)}
        labels = {"name": scene.names, **cameras.kitti_labels(scene.boxes)}
        infos.append({"point_cloud": {"lidar_idx": frame}, "image": image, "annos": labels})
    _write_index(root, config, infos, _numbered(frames))


def _with_sweeps(root: Path, config: Any, frames: list[Scene]) -> None:
    ring, infos = cameras.write_nuscenes_cameras(root), []
    for frame, scene in _numbered(frames).items():
        sweeps = []
        for age in range(1, config.MAX_SWEEPS):
            path, motion = f"{frame}-{age}.bin", np.eye(4)
            motion[0, 3] = 0.03 * age
            scene.points[age :: config.MAX_SWEEPS, :5].tofile(root / path)
            sweeps.append({"lidar_path": path, "transform_matrix": motion, "time_lag": 0.05 * age})
        scene.points[:, :5].tofile(root / f"{frame}.bin")
        sensors = {"lidar_path": f"{frame}.bin", "sweeps": sweeps, "cams": ring}
        labels = {"gt_names": scene.names, "gt_boxes": _labelled(scene, config)}
        infos.append({"token": frame, "num_lidar_pts": scene.point_counts, **sensors, **labels})
    _write_index(root, config, infos)


def _waymo(root: Path, config: Any, frames: list[Scene]) -> None:
    sequence, infos, proposals, random = "segment-0", [], [], np.random.RandomState(0)
    folder = root / config.PROCESSED_DATA_TAG / sequence
    for number, scene in enumerate(frames):
        points, frame, pose = scene.points, f"{sequence}_{number:03}", np.eye(4)
        points[:, 5] = -1  # outside the zones that have no labels
        pose[0, 3] = 0.1 * number
        np.save(_new(folder / f"{number:04}.npy"), points)
        labels = {
            "name": scene.names,
            "gt_boxes_lidar": _labelled(scene, config),
            "num_points_in_gt": scene.point_counts,
        }
        place = {"lidar_sequence": sequence, "sample_idx": number}
        infos.append({"frame_id": frame, "point_cloud": place, "pose": pose, "annos": labels})
        found, scores = scenes.near(scene.boxes, random), random.uniform(0.3, 1, len(scene.names))
        proposals.append({"frame_id": frame, "name": scene.names, "boxes_lidar": found, "score": scores})
    _dump(folder / f"{sequence}.pkl", infos)
    _write_index(root, config, infos, [f"{sequence}.tfrecord"])
    if "ROI_BOXES_PATH" in config:  # MPPNet refines what another model found
        _dump(root / "proposals.pkl", proposals)
        config.ROI_BOXES_PATH = dict.fromkeys(config.ROI_BOXES_PATH, str(root / "proposals.pkl"))


def _once(root: Path, config: Any, frames: list[Scene]) -> None:
    infos = []
    for frame, scene in _numbered(frames).items():
        scene.points[:, :4].tofile(_new(root / f"data/0/lidar_roof/{frame}.bin"))
        labels = {"name": scene.names, "boxes_3d": _labelled(scene, config).astype(float)}
        infos.append({"sequence_id": "0", "frame_id": frame, "annos": labels})
    _write_index(root, config, infos, ["0"])


def _argoverse(root: Path, config: Any, frames: list[Scene]) -> None:
    infos = []
    for frame, scene in _numbered(frames).items():
        path, boxes = f"training/velodyne/{frame}.bin", scene.boxes
        scene.points[:, :4].tofile(_new(root / path))
        labels = {"location": boxes[:, :3], "dimensions": boxes[:, 3:6], "rotation_y": boxes[:, 6]}
        infos.append({"point_cloud": {"velodyne_path": path}, "annos": {"name": scene.names, **labels}})
    _write_index(root, config, infos, _numbered(frames))


def _with_width(points: Array, width: int) -> Array:
    return np.pad(points, ((0, 0), (0, max(0, width - points.shape[1]))))[:, :width]


def _custom(root: Path, config: Any, frames: list[Scene]) -> None:
    infos, width = [], len(config.POINT_FEATURE_ENCODING.src_feature_list)
    for frame, scene in _numbered(frames).items():
        np.save(_new(root / f"points/{frame}.npy"), _with_width(scene.points, width))
        labels = {"name": scene.names, "gt_boxes_lidar": _labelled(scene, config)}
        infos.append({"point_cloud": {"lidar_idx": frame}, "annos": labels})
    _write_index(root, config, infos, _numbered(frames))


WRITERS: dict[str, Callable[[Path, Any, list[Scene]], None]] = {
    "Argo2Dataset": _argoverse,
    "CustomDataset": _custom,
    "KittiDataset": _kitti,
    "LyftDataset": _with_sweeps,
    "NuScenesDataset": _with_sweeps,
    "ONCEDataset": _once,
    "WaymoDataset": _waymo,
}


def _write_database(root: Path, config: Any, sampler: Any, donors: list[Scene]) -> None:
    """The objects that ground-truth sampling pastes into a scene."""
    database: dict[str, list[Info]] = {}
    for frame, scene in _numbered(donors).items():
        in_image = cameras.kitti_labels(scene.boxes)["bbox"]
        for number, (name, box) in enumerate(zip(scene.names, _labelled(scene, config), strict=True)):
            path, points = f"database/{frame}-{number}.bin", scene.object_points[number]
            _with_width(points, sampler.NUM_POINT_FEATURES).tofile(_new(root / path))
            entry = {"name": name, "path": path, "box3d_lidar": box, "difficulty": 0}
            entry |= {"num_points_in_gt": len(points), "image_idx": frame, "bbox": in_image[number]}
            database.setdefault(name, []).append(entry)
    for path in sampler.DB_INFO_PATH:
        _dump(root / path, database)


def _keep_inside(config: Any) -> None:
    """An absolute path or `..` in a config would send the files below over the user's real data."""
    samplers = _samplers(config)
    for names in (*config.get("INFO_PATH", {}).values(), *(sampler.DB_INFO_PATH for sampler in samplers)):
        names[:] = [Path(names[0]).name]
    for key in {"VERSION", "PROCESSED_DATA_TAG"} & config.keys():
        config[key] = Path(str(config[key])).name.strip(".")
    config.DATA_SPLIT = {mode: Path(split).name for mode, split in config.DATA_SPLIT.items()}


def _samplers(config: Any) -> list[Any]:
    augmentor = config.get("DATA_AUGMENTOR", [])
    steps = augmentor if isinstance(augmentor, list) else augmentor.AUG_CONFIG_LIST
    return [step for step in steps if "DB_INFO_PATH" in step]


def write(folder: Path, config: Any, class_names: list[str]) -> None:
    """Fills `folder`, and points the dataset's config at it."""
    _keep_inside(config)
    config.DATA_PATH = str(folder)
    root = folder / config.VERSION if config.DATASET in ("NuScenesDataset", "LyftDataset") else folder
    WRITERS[config.DATASET](root, config, scenes.make(class_names, config.POINT_CLOUD_RANGE, seed=1))
    donors = scenes.make(class_names, config.POINT_CLOUD_RANGE, seed=2)
    for sampler in _samplers(config):
        _write_database(root, config, sampler, donors)
