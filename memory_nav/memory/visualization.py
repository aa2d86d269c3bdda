"""Renders a memory network's attention for one step: the view on the left, and the memory on the right."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

View = np.ndarray | str  # an RGB image, or text
# Sizes are in pixels.
WIDTH = 768
HEIGHT = 320
_VIEW_SIZE = 288
_MARGIN = 16
_TITLE_HEIGHT = 18
_PANEL_WIDTH = WIDTH - _VIEW_SIZE - 3 * _MARGIN
_MIN_LEVEL = 24  # of the color map, so that a panel is distinct from the black background
_MAX_RETRIEVED_COUNT = 3
_MIN_RETRIEVED_WEIGHT = 0.02
_STRIP_TITLES = {"reads": "read weights", "write": "write weights", "usage": "usage", "regions": "attention, by region"}


def _draw_text(canvas: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(canvas, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.42, (235, 235, 235), 1, cv2.LINE_AA)


def _render_heatmap(weights: np.ndarray, width: int, height: int) -> np.ndarray:
    """`weights` are from 0 to 1. Where several map to one pixel, it shows their maximum."""
    weights = np.atleast_2d(weights)
    if weights.shape[1] > width:
        weights = np.maximum.reduceat(weights, np.arange(width) * weights.shape[1] // width, 1)
    levels = (_MIN_LEVEL + (255 - _MIN_LEVEL) * weights.clip(0, 1)).astype(np.uint8)
    levels = cv2.resize(levels, (width, height), interpolation=cv2.INTER_NEAREST)
    return cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]


def _render_view(view: View, width: int, height: int) -> np.ndarray:
    tile = np.full((height, width, 3), 45, np.uint8)
    if isinstance(view, str):
        _draw_text(tile, view, 4, height // 2 + 4)
    else:
        scale = min(width / view.shape[1], height / view.shape[0])
        row_count, column_count = (int(size * scale) for size in view.shape[:2])
        tile[:row_count, :column_count] = cv2.resize(view, (column_count, row_count), interpolation=cv2.INTER_NEAREST)
    return tile


def _render_hop(weights: np.ndarray, past_views: Sequence[View], height: int) -> np.ndarray:
    """One hop's weights by age, and below them the views with the largest weights."""
    panel = np.zeros((height, _PANEL_WIDTH, 3), np.uint8)
    panel[:10] = _render_heatmap(weights, _PANEL_WIDTH, 10)
    ages = [age for age in np.argsort(-weights)[:_MAX_RETRIEVED_COUNT] if weights[age] > _MIN_RETRIEVED_WEIGHT]
    for rank, age in enumerate(ages):
        label = f"{weights[age]:.0%}, {age + 1} back"
        if isinstance(view := past_views[-1 - age], str):
            _draw_text(panel, f"{label}: {view}", 0, 26 + 16 * rank)
        else:
            width = _PANEL_WIDTH // _MAX_RETRIEVED_COUNT
            panel[30:, rank * width : (rank + 1) * width - 6] = _render_view(view, width - 6, height - 30)
            _draw_text(panel, label, rank * width, 25)
    return panel


def _render_panels(traces: dict[str, np.ndarray], past_views: Sequence[View]) -> dict[str, np.ndarray]:
    """Images by title."""
    strips = {title: traces[name] for name, title in _STRIP_TITLES.items() if name in traces}
    panels = {title: _render_heatmap(weights, _PANEL_WIDTH, 60) for title, weights in strips.items()}
    for hop, weights in enumerate(hops := traces.get("frames", ())):
        height = max(_VIEW_SIZE // len(hops) - _TITLE_HEIGHT, 40)
        panels[f"hop {hop + 1}: retrieved, newest first"] = _render_hop(weights, past_views, height)
    for name, title in (("map", "context read, by cell"), ("image", "attention, over the view")):
        if name in traces:
            size = _VIEW_SIZE - _TITLE_HEIGHT
            panels[title] = _render_heatmap(traces[name] / traces[name].max(), size, size)
    return panels or {"this network has no attention to show": np.zeros((0, 0, 3), np.uint8)}


def render_attention(views: Sequence[View], traces: dict[str, Tensor]) -> np.ndarray:
    """An RGB image (HEIGHT, WIDTH, 3). `views` end with the current one. `traces`: (1, 1, ...), for that step."""
    arrays = {name: trace[0, 0].float().cpu().numpy() for name, trace in traces.items()}
    canvas = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    image = _render_view(views[-1], _VIEW_SIZE, _VIEW_SIZE)
    if "image" in arrays:
        brightness = cv2.resize(arrays["image"] / arrays["image"].max(), (_VIEW_SIZE, _VIEW_SIZE))
        image = (image * (0.3 + 0.7 * brightness[..., None])).astype(np.uint8)
    canvas[_MARGIN:-_MARGIN, _MARGIN : _MARGIN + _VIEW_SIZE] = image
    left = _VIEW_SIZE + 2 * _MARGIN
    top = _MARGIN + _TITLE_HEIGHT
    for title, panel in _render_panels(arrays, list(views)[:-1]).items():
        _draw_text(canvas, title, left, top - 6)
        target = canvas[top : top + len(panel), left : left + panel.shape[1]]
        target[:] = panel[: len(target)]
        top += _TITLE_HEIGHT + len(panel)
    return canvas
