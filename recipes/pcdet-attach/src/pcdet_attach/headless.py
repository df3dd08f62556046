"""Where no window can open, the demo's `draw_scenes` writes a picture."""

import os
from importlib.machinery import ModuleSpec
from pathlib import Path

from .scope import Scope, caller, holding


def _draw(points: object, labelled: object, found: object, scores: object, labels: object) -> None:
    from .birds_eye import save_picture

    print(
        f"pcdet-env: no display or viewer, so wrote {save_picture(points, labelled, found, scores, labels)}"
    )


def _draw_for_mayavi(
    points: object,
    gt_boxes: object = None,
    ref_boxes: object = None,
    ref_scores: object = None,
    ref_labels: object = None,
    **_: object,
) -> None:
    _draw(points, gt_boxes, ref_boxes, ref_scores, ref_labels)


def _draw_for_open3d(
    points: object,
    gt_boxes: object = None,
    ref_boxes: object = None,
    ref_labels: object = None,
    ref_scores: object = None,
    *_: object,
    **__: object,
) -> None:
    _draw(points, gt_boxes, ref_boxes, ref_scores, ref_labels)


def supply(scope: Scope) -> None:
    def can_show(viewer: str) -> bool:
        has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
        return bool(has_display and scope.find_usual(viewer))

    def is_for_demo() -> bool:
        """Whether the import in progress comes from a file of the checkout that draws scenes."""
        frame = caller()
        return scope.owns(frame) and b"draw_scenes" in Path(frame.f_code.co_filename).read_bytes()

    def open3d(name: str) -> ModuleSpec | None:
        # A real open3d stays, since it also reads files. With mayavi at hand, the demo falls back on that.
        return holding(name) if is_for_demo() and not (scope.find_usual(name) or can_show("mayavi")) else None

    def mayavi(name: str) -> ModuleSpec | None:
        if not is_for_demo() or can_show(name):
            return None
        scope.serve("mayavi.mlab", lambda name: holding(name, show=lambda *args, **kwargs: None))
        return holding(name, package=True)

    def drawing(module: str, viewer: str, draw: object) -> None:
        def source(name: str) -> ModuleSpec | None:
            return holding(name, draw_scenes=draw) if is_for_demo() and not can_show(viewer) else None

        for package in ("visual_utils", "tools.visual_utils"):
            scope.serve(f"{package}.{module}", source)

    scope.serve("open3d", open3d)
    scope.serve("mayavi", mayavi)
    drawing("open3d_vis_utils", "open3d", _draw_for_open3d)
    drawing("visualize_utils", "mayavi", _draw_for_mayavi)
