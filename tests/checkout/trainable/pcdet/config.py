from pathlib import Path

import yaml


def cfg_from_yaml_file(cfg_file, config):
    for path in ("cfgs/dataset_configs/common.yaml", cfg_file):
        config.update(yaml.safe_load(Path(path).read_text()))
