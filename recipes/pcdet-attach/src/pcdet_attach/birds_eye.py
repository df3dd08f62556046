"""Draws points and boxes from above: forward (x) is up and left (y) is left."""

import importlib
import itertools
import os
from pathlib import Path
from typing import Any

np: Any = importlib.import_module("numpy")
Image: Any = importlib.import_module("PIL.Image")
ImageDraw: Any = importlib.import_module("PIL.ImageDraw")

SIDE = 1400
"""The longer side of the picture, in pixels."""
LABELLED_COLOUR = (80, 130, 255)
CLASS_COLOURS = [(0, 255, 0), (0, 255, 255), (255, 255, 0), (255, 110, 200), (255, 150, 40), (255, 70, 70)]
_numbers = itertools.count(1)


def _array(values: Any, columns: int) -> Any:
    if hasattr(values, "detach"):
        values = values.detach().float().cpu().numpy()
    if values is None or len(values) == 0:
        return np.zeros((0, columns))
    return np.asarray(values, float).reshape(len(values), -1)[:, :columns]


def _outlines(boxes: Any) -> Any:
    """[N, 7, 2]: from each box's centre to its front, then round its corners."""
    path = np.array([0, 1, 1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j, 1]) / 2
    turned = (path.real * boxes[:, 3:4] + 1j * path.imag * boxes[:, 4:5]) * np.exp(1j * boxes[:, 6:7])
    return np.stack([turned.real, turned.imag], axis=-1) + boxes[:, None, :2]


def render(points: Any, labelled: Any, found: Any, scores: Any, labels: Any) -> Any:
    points = _array(points, 3)
    points = points[np.isfinite(points).all(axis=1)]
    labelled, found = _outlines(_array(labelled, 7)), _outlines(_array(found, 7))
    # Stray returns and wild boxes must not shrink the scene to a dot.
    corners = np.concatenate([labelled, found]).reshape(-1, 2)
    framed = points[:, :2] if len(points) else np.concatenate([np.zeros((1, 2)), corners])
    low, high = np.nanpercentile(framed, [0.02, 99.98], axis=0) + np.array([[-5], [5]])
    scale = SIDE / (high - low).max()
    height, width = np.ceil((high - low) * scale).astype(int)

    def pixels(xy: Any) -> Any:
        return np.clip((high - xy)[..., ::-1] * scale, -SIDE, 2 * SIDE)

    canvas = np.zeros((height, width), np.uint8)
    columns, rows = np.floor(pixels(points[:, :2])).astype(int).T
    seen = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    if seen.any():
        brightness = np.interp(points[:, 2], np.percentile(points[:, 2], [5, 95]), [130, 255])
        np.maximum.at(canvas, (rows[seen], columns[seen]), brightness[seen].astype(np.uint8))
    picture = Image.fromarray(canvas).convert("RGB")
    pen = ImageDraw.Draw(picture)

    def draw_box(outline: Any, colour: tuple[int, int, int], caption: str = "") -> None:
        if np.isfinite(outline).all():
            pen.line(pixels(outline).ravel().tolist(), fill=colour, width=2)
            pen.text((pixels(outline)[:, 0].max() + 3, pixels(outline)[:, 1].min()), caption, fill=colour)

    for outline in labelled:
        draw_box(outline, LABELLED_COLOUR)
    scores, labels = _array(scores, 1).ravel(), _array(labels, 1).ravel()
    for index, outline in enumerate(found):
        colour = CLASS_COLOURS[int(labels[index] - 1) % len(CLASS_COLOURS) if len(labels) else 0]
        draw_box(outline, colour, f"{scores[index]:.2f}" if len(scores) else "")
    pen.line([10, height - 10, 10 + 10 * scale, height - 10], fill="white", width=2)
    pen.text((10, height - 26), "10 m", fill="white")
    return picture


def save_picture(*scene: object) -> Path:
    """Writes the first free bev_NNNN.png."""
    picture = render(*scene)
    folder = Path(os.environ.get("PCDET_DEMO_DIR", ".")).expanduser().absolute()
    while True:
        path = folder / f"bev_{next(_numbers):04}.png"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not os.path.lexists(path):
                with path.open("xb") as file:
                    picture.save(file, "PNG")
                return path
        except OSError as error:
            raise SystemExit(f"pcdet-env: cannot write {path} ({error}). Set PCDET_DEMO_DIR.") from None
