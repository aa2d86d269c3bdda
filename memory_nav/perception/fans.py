"""Resamples a lens view's boundary distribution to fans: level virtual cameras with the geometry of `core.camera`.

A lens wider than one fan has one more at each side. Slopes are scaled so that a fan's last row is the view's last.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from memory_nav.core import camera
from memory_nav.core.camera import BOUNDARY_BIN_COUNT, COLUMN_COUNT, HALF_FOV_TANGENT, make_camera_rotation
from memory_nav.core.lens_view import LENS_COLUMN_COUNT, LENS_HEIGHT, LENS_WIDTH, LensView

_SIDE_YAW_RAD = 2 * math.atan(HALF_FOV_TANGENT)
_MIN_SIDE_COLUMN_COUNT = 4
_SAMPLES_PER_COLUMN = 3
_MIN_PROBABILITY = 1e-7
_BIN_EDGE_SLOPES = camera.bin_to_slope(np.arange(BOUNDARY_BIN_COUNT - 1) + 0.5)


class FanProjector:
    """`yaws` (radians, leftward) and `visible_columns` (fans, COLUMN_COUNT) start with the central fan.

    A true slope is `slope_scale` times a fan's.
    """

    def __init__(self, lens_view: LensView, pitch_degrees: float, device: torch.device) -> None:
        self.slope_scale = lens_view.get_slope_range(pitch_degrees)[1] / float(_BIN_EDGE_SLOPES[-1])
        yaws = np.array([0, _SIDE_YAW_RAD, -_SIDE_YAW_RAD])
        tangents = camera.compute_column_tangents(COLUMN_COUNT * _SAMPLES_PER_COLUMN)
        cos = np.cos(yaws)[:, None, None]
        sin = np.sin(yaws)[:, None, None]
        axes = np.broadcast_arrays(
            cos * tangents - sin, self.slope_scale * _BIN_EDGE_SLOPES[:, None], cos + sin * tangents
        )
        rays = np.stack(axes, -1) @ make_camera_rotation(math.radians(pitch_degrees)).T
        rays[..., 2] = rays[..., 2].clip(1e-3)
        pixels = lens_view.pinhole.project(rays.reshape(-1, 3)).reshape(*rays.shape[:-1], 2)
        columns, rows = np.moveaxis((pixels + 0.5) / (LENS_WIDTH, LENS_HEIGHT), -1, 0)
        is_visible = (np.abs(columns - 0.5) < 0.5).all(1)[:, _SAMPLES_PER_COLUMN // 2 :: _SAMPLES_PER_COLUMN]
        is_used = (yaws == 0) | (is_visible.sum(1) >= _MIN_SIDE_COLUMN_COUNT)
        self.yaws: list[float] = yaws[is_used].tolist()
        self.visible_columns = torch.from_numpy(is_visible[is_used]).to(device)
        # Columns are not interpolated, since that would blur a thin obstacle into the floor beside it.
        columns = np.floor(columns * LENS_COLUMN_COUNT) / (LENS_COLUMN_COUNT - 1)
        self._grid = torch.tensor(2 * np.stack([columns, rows], -1)[is_used] - 1, dtype=torch.float32, device=device)

    def __call__(self, lens_logits: Tensor) -> Tensor:
        """(LENS_BIN_COUNT, LENS_COLUMN_COUNT) -> log probabilities (fans, BOUNDARY_BIN_COUNT, COLUMN_COUNT)."""
        probabilities = lens_logits.clamp(min=lens_logits.amax(0) - 20).softmax(0)  # avoids slow denormals
        free = F.pad(probabilities[:-1].cumsum(0), (0, 0, 1, 0)).expand(len(self._grid), 1, -1, -1)
        samples = F.grid_sample(free, self._grid, padding_mode="border", align_corners=True)[:, 0]
        # The probability that a point is free floor: the lowest in its column's width, and of all nearer points.
        free = samples.unflatten(2, (COLUMN_COUNT, -1)).amin(3).flip(1).cummin(1).values.flip(1)
        return F.pad(F.pad(free, (0, 0, 1, 0)), (0, 0, 0, 1), value=1.0).diff(dim=1).clamp(min=_MIN_PROBABILITY).log()
