"""The project's own CUDA environments. Only these compete for the default and the rollback."""

from typing import NamedTuple

DEFAULT = "torch21-cu118"
FALLBACK = "torch113"


class Summary(NamedTuple):
    """Enough of envs/NAME.yaml to tell whether it would have mattered, when that file cannot be read."""

    torch: str
    cuda: str
    python: str
    newest_arch: str


OURS = {
    FALLBACK: Summary("1.13.1", "11.8", "3.10", "8.6"),
    DEFAULT: Summary("2.1.2", "11.8", "3.10", "8.9"),
    "torch23-cu118": Summary("2.3.1", "11.8", "3.11", "8.9"),
    "torch25-cu126": Summary("2.5.1", "12.6", "3.11", "9.0"),
    "torch210-cu129": Summary("2.10.0", "12.9", "3.13", "12.0"),
    "torch211-cu130": Summary("2.11.0", "13.0", "3.12", "12.0"),
}
