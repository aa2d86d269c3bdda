"""Reprojects one view's floor boundary into an earlier view, for each of many geometric hypotheses.

A slope is the drop below the camera over the forward distance; slope arrays are (COLUMN_COUNT,), NaN where unknown.
`pose` is the new camera's (x, y, yaw) in the old camera's frame, in meters and radians. A `tolerance` is the absolute
and the relative slope error at which a residual, which saturates at 1, reaches 0.5.
The kernels share this file because numba's cache does not detect a change to a callee in another file.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents, project_to_column
from memory_nav.core.geometry import Pose

_TANGENTS = compute_column_tangents(COLUMN_COUNT)
_project_to_column = njit(project_to_column)
_Pair = tuple[float, float]


class BoundaryView(NamedTuple):
    camera_pose: Pose
    slopes: np.ndarray


@njit(inline="always")
def _transform_point(depth: float, tangent: float, x: float, y: float, cos: float, sin: float) -> _Pair:
    """A point on the new camera's ray, as (forward, left) in the old camera's frame."""
    return x + depth * (cos + sin * tangent), y + depth * (sin - cos * tangent)


@njit(inline="always")
def _compute_residual(
    slopes: np.ndarray, forward: float, left: float, drop: float, tolerance: _Pair, if_unknown: float, if_outside: float
) -> float:
    """Of one point in the old camera's frame, against the `slopes` that this camera observed."""
    column = _project_to_column(-left / forward) - 0.5
    if not 0 <= column < COLUMN_COUNT - 1:
        return if_outside
    observed = slopes[int(column)] + column % 1 * (slopes[int(column) + 1] - slopes[int(column)])
    error = ((drop / forward - observed) / (tolerance[0] + tolerance[1] * abs(observed))) ** 2
    return if_unknown if math.isnan(error) else error / (1 + error)


@njit(cache=True)
def compute_mount_residuals(
    new_slopes: np.ndarray,
    old_slopes: np.ndarray,
    pose: tuple[float, ...],
    pitch_errors: np.ndarray,
    heights: np.ndarray,
    tolerance: _Pair,
    unmatched_residual: float,
) -> np.ndarray:
    """(pitch_errors, heights): the residuals of a camera with those extrinsics, summed over the odd columns."""
    residuals = np.zeros((len(pitch_errors), len(heights)))
    x, y, yaw = pose
    cos = math.cos(yaw)
    sin = math.sin(yaw)
    for column in range(1, COLUMN_COUNT, 2):
        if math.isnan(new_slopes[column]):
            continue
        for pitch_index, pitch in enumerate(pitch_errors):
            scale = 1 - pitch * new_slopes[column]
            slope = (new_slopes[column] + pitch) / scale
            tangent = _TANGENTS[column] / scale
            for height_index, height in enumerate(heights):
                forward, left = _transform_point(height / max(slope, 1e-3), tangent, x, y, cos, sin)
                depth = max(forward + pitch * height, 1e-3)
                residuals[pitch_index, height_index] += _compute_residual(
                    old_slopes, depth, left, height - pitch * forward, tolerance, unmatched_residual, unmatched_residual
                )
    return residuals


@njit(cache=True)
def compute_drop_residuals(
    new_slopes: np.ndarray, old_slopes: np.ndarray, pose: tuple[float, ...], drops: np.ndarray, tolerance: _Pair
) -> np.ndarray:
    """(drops, columns): the residuals if the boundary lies that many meters below the camera. The last is the floor."""
    residuals = np.ones((len(drops), COLUMN_COUNT))
    x, y, yaw = pose
    cos = math.cos(yaw)
    sin = math.sin(yaw)
    for column in range(COLUMN_COUNT):
        if not new_slopes[column] > 0.01:
            continue
        for index, drop in enumerate(drops):
            forward, left = _transform_point(drop / new_slopes[column], _TANGENTS[column], x, y, cos, sin)
            if_outside = 1.0 if index < len(drops) - 1 else 0.0  # a point out of view is no evidence against the floor
            depth = max(forward, 1e-3)
            residuals[index, column] = _compute_residual(old_slopes, depth, left, drop, tolerance, 1.0, if_outside)
    return residuals
