"""Ranges edges above the floor, such as a sofa's underside, by parallax.

In one frame such an edge resembles the base of a more distant wall. As the robot approaches, it moves down the image
faster than any point on the floor could, and that rate gives its range.
"""

from collections import deque

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from torch import Tensor

from memory_nav.core.camera import (
    BOUNDARY_BIN_COUNT,
    COLUMN_COUNT,
    HALF_FOV_TANGENT,
    bin_to_slope,
    project_to_column,
    slope_to_bin,
)
from memory_nav.core.geometry import Pose
from memory_nav.perception.config import OverhangConfig
from memory_nav.perception.floor_boundary import decode_boundary, depths_to_points, make_peaked_logits
from memory_nav.perception.reprojection import BoundaryView, compute_drop_residuals

# How far an edge may be below the camera, as a fraction of the camera's height. The last is the floor.
_DROP_FRACTIONS = np.geomspace(0.08, 1.0, 32)


class OverhangDetector:
    def __init__(self, config: OverhangConfig) -> None:
        self._config = config
        self._views: deque[BoundaryView] = deque(maxlen=config.reference_view_count)
        self._detections: deque[tuple[int, np.ndarray]] = deque()  # frame index, and points in the odom frame
        self._frame_index = 0

    def filter_logits(self, camera_pose: Pose, logits: Tensor, camera_height: float) -> Tensor:
        """Moves the boundary in `logits` (bins, columns) to the floor beneath each overhang in view."""
        self._frame_index += 1
        if not self._views or self._views[-1].camera_pose.distance_to(camera_pose) >= self._config.view_spacing_m:
            self._add_view(camera_pose, logits, camera_height)
        while self._detections and self._frame_index - self._detections[0][0] > self._config.lifetime_frame_count:
            self._detections.popleft()
        if not self._detections:
            return logits
        depths = self._compute_depths(camera_pose)
        bins = torch.from_numpy(slope_to_bin(camera_height / depths) * np.isfinite(depths)).to(logits)
        return torch.where(bins > logits.argmax(0) + 1, make_peaked_logits(bins), logits)

    def _add_view(self, camera_pose: Pose, logits: Tensor, camera_height: float) -> None:
        config = self._config
        bins = decode_boundary(logits)[0].cpu().numpy().astype(float)
        slopes = np.where(bins < BOUNDARY_BIN_COUNT - 3, bin_to_slope(bins), np.nan)
        if len(self._views) == config.reference_view_count:
            drops = _DROP_FRACTIONS * camera_height
            view_residuals = [
                compute_drop_residuals(slopes, old, tuple(pose.between(camera_pose)), drops, config.slope_tolerance)
                for pose, old in reversed(self._views)
            ]
            residuals = uniform_filter1d(np.mean(view_residuals, 0), config.window_column_count, axis=1, mode="mirror")
            best_indices = residuals.argmin(0)
            min_residuals = residuals.min(0)
            depths = drops[best_indices] / slopes.clip(config.min_slope)
            is_overhang = _DROP_FRACTIONS[best_indices] <= config.max_drop_fraction
            is_overhang &= min_residuals < config.max_residual
            is_overhang &= residuals[-1] - min_residuals > config.min_residual_reduction
            is_overhang &= (slopes > config.min_slope) & (depths < config.max_depth_m)
            if is_overhang.sum() >= config.window_column_count:
                points = camera_pose.to_parent(depths_to_points(depths)[is_overhang])
                self._detections.append((self._frame_index, points))
        self._views.append(BoundaryView(camera_pose, slopes))

    def _compute_depths(self, camera_pose: Pose) -> np.ndarray:
        """Meters to the nearest overhang in each column, or infinity."""
        forward, left = camera_pose.to_local(np.concatenate([points for _, points in self._detections])).T
        is_visible = np.abs(left) < forward * HALF_FOV_TANGENT
        columns = project_to_column(-left[is_visible] / forward[is_visible]).astype(int)
        depths = np.full(COLUMN_COUNT, np.inf)
        np.minimum.at(depths, columns.clip(max=COLUMN_COUNT - 1), forward[is_visible])
        return minimum_filter1d(depths, self._config.dilation_column_count)
