"""The directions of straight stretches of the floor boundary, which most walls of a building share."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents
from memory_nav.localization.config import WallDirectionConfig

_WINDOW_COLUMN_COUNTS = (12, 24)
_WINDOW_STRIDE = 4
_HISTOGRAM_ANGLES_RAD = np.radians(np.arange(90))


class WallDirections(NamedTuple):
    angles: np.ndarray  # (n,): of each segment's normal, in radians to the left of the camera's heading
    variances: np.ndarray  # (n,)
    pitch_gains: np.ndarray  # (n,): each angle's change for a radian by which the whole boundary reads too low


def wrap_right_angle(angle: np.ndarray | float) -> np.ndarray:
    """To [-pi/4, pi/4), so that parallel and perpendicular walls agree."""
    return np.mod(angle + math.pi / 4, math.pi / 2) - math.pi / 4


@cache
def _make_windows(column_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each window: its columns (windows, n), its design matrix (windows, n, 2), and that matrix's inverse."""
    columns = np.arange(0, COLUMN_COUNT - column_count + 1, _WINDOW_STRIDE)[:, None] + np.arange(column_count)
    design = np.dstack([np.ones(columns.shape), -compute_column_tangents(COLUMN_COUNT)[columns]])
    return columns, design, np.linalg.pinv(design)


def measure_wall_directions(depths: np.ndarray, camera_height: float, config: WallDirectionConfig) -> WallDirections:
    """`depths`: (COLUMN_COUNT,) meters, 0 where invalid.

    A straight wall is a straight line in the image too, and that line's two coefficients are the wall's normal.
    """
    slopes = camera_height / np.where(depths > 0, depths, np.nan)
    angles = []
    variances = []
    pitch_gains = []
    for column_count in _WINDOW_COLUMN_COUNTS:
        columns, design, inverse = _make_windows(column_count)
        coefficients = inverse @ slopes[columns][..., None]
        residuals = np.sqrt(np.mean(((design @ coefficients)[..., 0] - slopes[columns]) ** 2, 1))
        is_straight = residuals < config.max_residual[0] + config.max_residual[1] * slopes[columns].mean(1)
        forward, left = coefficients[is_straight, :, 0].T
        gradients = np.column_stack([-left, forward]) / (forward**2 + left**2)[:, None]
        column_variances = config.column_std_slope**2 + (config.residual_factor * residuals[is_straight]) ** 2
        fit_variances = ((gradients[:, None] @ inverse[is_straight]) ** 2).sum((1, 2)) * column_variances
        angles.append(np.arctan2(left, forward))
        variances.append(fit_variances + (gradients[:, 0] * config.pitch_std_rad) ** 2)
        pitch_gains.append(gradients[:, 0])
    is_precise = np.concatenate(variances) < config.max_std_rad**2
    return WallDirections(*(np.concatenate(parts)[is_precise] for parts in (angles, variances, pitch_gains)))


class WallHistogram:
    """The recent views' support for each direction modulo a right angle."""

    def __init__(self, config: WallDirectionConfig) -> None:
        self._config = config
        self._support = np.zeros(len(_HISTOGRAM_ANGLES_RAD))

    def add_view(self, walls: WallDirections, heading: float) -> None:
        """A view adds at most 1 to any direction."""
        errors = wrap_right_angle(_HISTOGRAM_ANGLES_RAD[:, None] - walls.angles - heading)
        kernels = np.exp(-0.5 * errors**2 / (walls.variances + self._config.view_std_rad**2))
        votes = kernels @ (1 / walls.variances)
        self._support = self._config.decay_per_view * self._support + votes / votes.max()

    def find_better_direction(self, direction: float | None) -> float | None:
        """The best supported direction, if that has far more support than `direction`."""
        support = (
            0.0 if direction is None else np.interp(direction, _HISTOGRAM_ANGLES_RAD, self._support, period=math.pi / 2)
        )
        is_better = self._support.max() > self._config.min_support + 2 * support
        return float(_HISTOGRAM_ANGLES_RAD[self._support.argmax()]) if is_better else None
