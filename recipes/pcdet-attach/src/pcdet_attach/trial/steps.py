"""What test.py and train.py do for one batch, through the checkout's own functions."""

import inspect
import logging
import math
from typing import Any

import torch
from pcdet.datasets import build_dataloader
from pcdet.models import build_network, load_data_to_gpu, model_fn_decorator
from train_utils.optimization import build_optimizer, build_scheduler

from . import BEST_SCORE, GRADIENT, repeatable

Figures = dict[str, float]


def _dataset(config: Any, training: bool) -> Any:
    repeatable.seed()
    options = {"batch_size": 1, "dist": False, "workers": 0, "logger": logging.getLogger(__name__)}
    return build_dataloader(config.DATA_CONFIG, config.CLASS_NAMES, training=training, **options)[0]


def _require_finite(figures: Figures) -> Figures:
    for name, value in figures.items():
        if not math.isfinite(value):
            raise FloatingPointError(f"{name} is {value}")
    return figures


def build(config: Any, device: str) -> Any:
    model = build_network(config.MODEL, len(config.CLASS_NAMES), _dataset(config, training=False))
    repeatable.prepare(model)
    return model.to(device)


@torch.no_grad()
def infer(config: Any, model: Any) -> Figures:
    """Two frames in turn, since MPPNet remembers the first."""
    dataset, scores = model.dataset, [0.0]
    model.eval()
    for index in range(2):
        batch = dataset.collate_batch([dataset[index]])
        load_data_to_gpu(batch)
        predictions, _ = model(batch)
        dataset.generate_prediction_dicts(batch, predictions, config.CLASS_NAMES)
        if not predictions[0]["pred_boxes"].isfinite().all():
            raise FloatingPointError("a predicted box is not finite")
        scores += predictions[0]["pred_scores"].tolist()
    return _require_finite({BEST_SCORE: max(scores)})


def train(config: Any, model: Any, use_amp: bool) -> Figures:
    dataset, settings = _dataset(config, training=True), config.OPTIMIZATION
    batch = dataset.collate_batch([dataset[0], dataset[1]])
    optimizer = build_optimizer(model, settings)
    scheduler, _ = build_scheduler(optimizer, 100, settings.NUM_EPOCHS, -1, settings)
    scheduler.step(*(0 for _ in inspect.signature(scheduler.step).parameters))  # the step, and the epoch
    model.train()
    optimizer.zero_grad()
    repeatable.seed()
    with torch.autocast("cuda", enabled=use_amp):
        loss, parts, _ = model_fn_decorator()(model, batch)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), settings.GRAD_NORM_CLIP)
    optimizer.step()
    figures = {"loss": loss, **parts, GRADIENT: norm}
    return _require_finite({name: torch.as_tensor(value).item() for name, value in figures.items()})
