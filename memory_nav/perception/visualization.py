"""Draws the floor boundary on the rectified view."""

import cv2
import numpy as np
from torch import Tensor

from memory_nav.core.camera import COLUMN_COUNT, VIEW_WIDTH, bin_to_slope, slope_to_row
from memory_nav.perception.floor_boundary import decode_boundary

_SCALE = 4


def get_confidence_color(confidence: float) -> tuple[float, float, float]:
    """RGB, from red through yellow to green."""
    return min(255, 510 * (1 - confidence)), min(255, 510 * confidence), 0


def draw_boundary(view: np.ndarray, logits: Tensor, slope_scale: float = 1.0) -> np.ndarray:
    """An enlarged RGB `view` with the boundary in `logits` (bins, columns): green if confident, red if not."""
    image = cv2.resize(view, None, fx=_SCALE, fy=_SCALE)
    bins, confidences = (tensor.cpu().numpy() for tensor in decode_boundary(logits))
    rows = slope_to_row(slope_scale * bin_to_slope(bins)).clip(max=len(view) - 0.25)
    width = VIEW_WIDTH // COLUMN_COUNT * _SCALE
    for column, (row, confidence) in enumerate(zip(rows * _SCALE, confidences.tolist(), strict=True)):
        color = get_confidence_color(confidence)
        cv2.line(image, (column * width + 1, int(row)), ((column + 1) * width - 2, int(row)), color, 2)
    return image
