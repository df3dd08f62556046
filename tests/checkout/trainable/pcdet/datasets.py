import pickle
from pathlib import Path

import numpy as np


class CustomDataset:
    def __init__(self, config):
        self.root = Path(config.DATA_PATH)
        self.infos = pickle.loads((self.root / config.INFO_PATH.train[0]).read_bytes())

    def __getitem__(self, index):
        info = self.infos[index]
        points = np.load(self.root / "points" / f"{info['point_cloud']['lidar_idx']}.npy")
        return {"points": points, "gt_boxes": info["annos"]["gt_boxes_lidar"]}

    def collate_batch(self, samples):
        return {key: np.stack([sample[key] for sample in samples]) for key in samples[0]}

    def generate_prediction_dicts(self, batch, predictions, class_names):
        return predictions


def build_dataloader(config, class_names, **options):
    return CustomDataset(config), None, None
