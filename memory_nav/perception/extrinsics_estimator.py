"""Estimates the camera's height and pitch while the robot drives.

The base of a wall is stationary. With wrong extrinsics, two views disagree about its position.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from memory_nav.core.camera import BOUNDARY_BIN_COUNT, bin_to_slope
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.perception.config import ExtrinsicsConfig
from memory_nav.perception.reprojection import BoundaryView, compute_mount_residuals

_PITCH_ERRORS_RAD = np.radians(np.linspace(-4, 4, 41))
_HEIGHT_RATIOS = np.linspace(0.8, 1.2, 21)


def get_usable_slopes(
    bins: np.ndarray, confidence: np.ndarray, config: ExtrinsicsConfig = ExtrinsicsConfig()
) -> np.ndarray:
    """(columns,): the boundary's slopes, with NaN where it is uncertain, discontinuous or below the view."""
    steps = np.abs(np.diff(bins, prepend=bins[0], append=bins[-1]))
    is_continuous = np.maximum(steps[1:], steps[:-1]) < config.max_step_bins
    is_usable = (confidence > config.min_confidence) & (bins < BOUNDARY_BIN_COUNT - 3) & is_continuous
    return np.where(is_usable, bin_to_slope(bins), np.nan)


def compute_extrinsics_residuals(
    view: BoundaryView,
    history: Sequence[BoundaryView],
    pitch_errors: np.ndarray,
    heights: np.ndarray,
    config: ExtrinsicsConfig = ExtrinsicsConfig(),
) -> tuple[np.ndarray, int]:
    """The summed residuals (pitch_errors, heights), for radians and meters; and the count of compared columns."""
    references = [history[-offset] for offset in config.reference_view_offsets if offset <= len(history)]
    residuals = np.zeros((len(pitch_errors), len(heights)))
    for camera_pose, slopes in references:
        pose = tuple(camera_pose.between(view.camera_pose))
        residuals += compute_mount_residuals(
            view.slopes, slopes, pose, pitch_errors, heights, config.slope_tolerance, config.unmatched_residual
        )
    return residuals, len(references) * np.isfinite(view.slopes[1::2]).sum()


class ExtrinsicsEstimator:
    """A grid search for `height`, in meters, and `pitch_degrees`, with a Gaussian prior on the nominal mount."""

    def __init__(self, nominal_mount: CameraMount, config: ExtrinsicsConfig = ExtrinsicsConfig()) -> None:
        self.height = nominal_mount.height
        self.pitch_degrees = nominal_mount.pitch_degrees
        self._nominal_mount = nominal_mount
        self._config = config
        self._views: deque[BoundaryView] = deque(maxlen=max(config.reference_view_offsets))
        pitch_costs = (_PITCH_ERRORS_RAD[:, None] / math.radians(config.pitch_prior_std_deg)) ** 2
        self._prior_costs = pitch_costs + ((_HEIGHT_RATIOS - 1) / config.height_prior_std_fraction) ** 2
        self._residuals = np.zeros_like(self._prior_costs)
        self._column_count = 0.0
        self._selected_index = int(self._prior_costs.argmin())

    def should_add_view(self, camera_pose: Pose) -> bool:
        return not self._views or self._views[-1].camera_pose.distance_to(camera_pose) >= self._config.view_spacing_m

    def update(self, camera_pose: Pose, bins: np.ndarray, confidence: np.ndarray, slope_scale: float = 1.0) -> None:
        """`bins` and `confidence` are (columns,), from a frame that was rectified by the current `pitch_degrees`."""
        config = self._config
        nominal = self._nominal_mount
        # Views are stored as if rectified by the nominal pitch.
        pitch_error = math.radians(self.pitch_degrees - nominal.pitch_degrees)
        slopes = slope_scale * get_usable_slopes(bins, confidence, config)
        view = BoundaryView(camera_pose, np.tan(np.arctan(slopes) - pitch_error))
        heights = nominal.height * _HEIGHT_RATIOS
        residuals, column_count = compute_extrinsics_residuals(view, self._views, _PITCH_ERRORS_RAD, heights, config)
        self._residuals = config.decay_per_view * self._residuals + residuals
        self._column_count = config.decay_per_view * self._column_count + column_count
        self._views.append(view)
        costs = (2 * self._residuals / config.columns_per_independent_sample + self._prior_costs).ravel()
        is_reliable = self._residuals.min() < config.max_outlier_fraction * self._column_count
        if is_reliable and costs[self._selected_index] - costs.min() > config.min_cost_reduction:
            self._selected_index = int(costs.argmin())
            pitch_index, height_index = divmod(self._selected_index, len(heights))
            self.height = float(heights[height_index])
            self.pitch_degrees = nominal.pitch_degrees + math.degrees(_PITCH_ERRORS_RAD[pitch_index])
