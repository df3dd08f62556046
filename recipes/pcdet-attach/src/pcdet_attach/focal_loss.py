"""The focal loss of Lin et al. (2017), in the convention that kornia had up to 0.6."""

import importlib
from typing import Any

torch: Any = importlib.import_module("torch")

_OFF_CLASS_WEIGHT = 1e-6
"""kornia 0.6 added this to every entry of its one-hot target."""


class PixelFocalLoss(torch.nn.Module):  # type: ignore[misc]
    """Logits [B, C, ...] and classes [B, ...] to a loss [B, ...]. `alpha` weighs all classes alike."""

    def __init__(self, alpha: float, gamma: float) -> None:
        super().__init__()
        self.alpha, self.gamma = alpha, gamma

    def forward(self, input: Any, target: Any) -> Any:
        log_probability = input.log_softmax(1)
        by_class = -self.alpha * (1 - log_probability.exp()) ** self.gamma * log_probability
        return by_class.gather(1, target.unsqueeze(1)).squeeze(1) + _OFF_CLASS_WEIGHT * by_class.sum(1)
