"""Converts one frame's boundary logits, (bins, columns), to depths and points.

Distances are in meters. Points are (n, 2): forward and left in the camera's frame.
"""

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.camera import (
    BOUNDARY_BIN_COUNT,
    COLUMN_COUNT,
    bin_to_depth,
    compute_column_tangents,
)

_TANGENTS = compute_column_tangents(COLUMN_COUNT)


def depths_to_points(depths: np.ndarray) -> np.ndarray:
    """One point for each column's forward distance."""
    return np.column_stack([depths, -depths * _TANGENTS])


def compute_boundary_depths(logits: Tensor, camera_height: float) -> np.ndarray:
    """The forward distance to the boundary in each column."""
    return bin_to_depth(decode_boundary(logits)[0].cpu().numpy(), camera_height)


def decode_boundary(logits: Tensor) -> tuple[Tensor, Tensor]:
    """From (..., bins, columns): each column's continuous bin, and the probability within one row of it."""
    probabilities = logits.softmax(-2)
    return _refine_bins(probabilities, probabilities.argmax(-2, keepdim=True))


def decode_median_boundary(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Like `decode_boundary`, but around the median, which a sharp and improbable edge cannot attract."""
    probabilities = logits.softmax(-2)
    return _refine_bins(probabilities, (probabilities.cumsum(-2) < 0.5).sum(-2, keepdim=True))


def _refine_bins(probabilities: Tensor, centers: Tensor) -> tuple[Tensor, Tensor]:
    bins = torch.arange(probabilities.shape[-2], device=centers.device)[:, None]
    near_center = probabilities * ((bins - centers).abs() <= 2)
    confidence = near_center.sum(-2)
    return (near_center * bins).sum(-2) / confidence, confidence


def make_peaked_logits(bins: Tensor) -> Tensor:
    """Logits (bins, columns) that peak at each column's continuous bin."""
    return -(torch.arange(BOUNDARY_BIN_COUNT, device=bins.device)[:, None] - bins).square().clamp(max=20)
