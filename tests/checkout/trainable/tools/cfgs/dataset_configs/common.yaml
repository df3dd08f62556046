CLASS_NAMES: [Car]
DATA_CONFIG:
  DATASET: CustomDataset
  POINT_CLOUD_RANGE: [-70, -70, -2, 70, 70, 4]
  DATA_SPLIT: {train: train}
  INFO_PATH: {train: [infos.pkl]}
  POINT_FEATURE_ENCODING: {src_feature_list: [x, y, z, intensity]}
  DATA_PROCESSOR: []
OPTIMIZATION: {NUM_EPOCHS: 1, GRAD_NORM_CLIP: 10}
