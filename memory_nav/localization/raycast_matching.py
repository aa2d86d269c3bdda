"""Refines a camera pose by matching a view's floor boundary to rays cast in the occupancy grid."""

import math

import numpy as np
from numba import njit

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents
from memory_nav.core.geometry import Pose
from memory_nav.localization.config import RaycastMatchingConfig
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD, OccupancyGridMap

_RAY_SPACING_RAD = math.radians(1)
_TRANSLATION_STEPS = np.arange(-6, 7)
_ROTATION_STEPS = np.arange(-14, 15)
_BEARINGS_RAD = -np.arctan(compute_column_tangents(COLUMN_COUNT))
_RAY_INDICES = np.rint(_BEARINGS_RAD / _RAY_SPACING_RAD).astype(int) + _ROTATION_STEPS[:, None]
_MAX_UNKNOWN_STEPS = 4  # consecutive ones end a ray


@njit(cache=True)
def _cast_rays(cells: np.ndarray, origins: np.ndarray, angles: np.ndarray, max_range: float) -> np.ndarray:
    """(origins, angles): the range to the first occupied cell, or minus that to unknown space. All are in cells."""
    ranges = np.empty((len(origins), len(angles)))
    for ray, angle in enumerate(angles):
        cos = math.cos(angle)
        sin = math.sin(angle)
        for index in range(len(origins)):
            distance = 0.5
            unknown_count = 0
            while distance < max_range and unknown_count < _MAX_UNKNOWN_STEPS:
                column = math.floor(origins[index, 0] + distance * cos)
                row = math.floor(origins[index, 1] + distance * sin)
                if not (0 <= row < cells.shape[0] and 0 <= column < cells.shape[1]):
                    unknown_count = _MAX_UNKNOWN_STEPS
                elif cells[row, column, 0] >= OCCUPIED_THRESHOLD:
                    break
                else:
                    unknown_count = unknown_count + 1 if cells[row, column, 1] >= UNKNOWN_THRESHOLD else 0
                    distance += 0.75
            ranges[index, ray] = -distance if unknown_count >= _MAX_UNKNOWN_STEPS else distance
    return ranges


def refine_pose_by_raycast(
    grid: OccupancyGridMap, depths: np.ndarray, guess: Pose, guess_error: np.ndarray, config: RaycastMatchingConfig
) -> tuple[Pose, float]:
    """Returns the camera pose in the map frame, and its mean residual: 0 if the grid predicts `depths` exactly.

    `depths`: (COLUMN_COUNT,) meters, 0 where invalid. `guess_error`: the expected meters and radians of error.
    """
    is_valid = depths > 0
    offsets = (
        np.stack(np.meshgrid(_TRANSLATION_STEPS, _TRANSLATION_STEPS), -1).reshape(-1, 2) * config.translation_step_m
    )
    angles = guess.yaw + np.arange(_RAY_INDICES.min(), _RAY_INDICES.max() + 1) * _RAY_SPACING_RAD
    origins = (guess.xy + offsets - grid.origin) / CELL_SIZE_M
    ranges = CELL_SIZE_M * _cast_rays(grid.cells, origins, angles, config.max_range_m / CELL_SIZE_M).astype(np.float32)
    ranges = ranges[:, _RAY_INDICES[:, is_valid] - _RAY_INDICES.min()]  # (offsets, rotations, columns)
    # A boundary's image row is proportional to its inverse range, so the errors are compared in inverse range.
    measured = (np.cos(_BEARINGS_RAD[is_valid]) / np.minimum(depths[is_valid], config.max_range_m)).astype(np.float32)
    constant, linear, quadratic = config.inverse_range_error_coefficients
    std = constant + linear * measured + quadratic * measured**2
    errors = (1 / (np.abs(ranges) + config.range_offset_m) - measured) / std
    errors = np.where(ranges < 0, np.maximum(-errors, config.unknown_residual_sigmas), np.abs(errors))
    invalid_cost = config.unknown_residual_sigmas * (COLUMN_COUNT - is_valid.sum())
    residuals = (np.minimum(errors, config.max_residual_sigmas).sum(2) + invalid_cost) / COLUMN_COUNT
    prior = np.hypot(*offsets.T)[:, None] / guess_error[0] + np.abs(_ROTATION_STEPS) * _RAY_SPACING_RAD / guess_error[1]
    best = np.unravel_index((config.independent_sample_count * residuals + prior).argmin(), residuals.shape)
    x, y = (guess.xy + offsets[best[0]]).tolist()
    return Pose(x, y, guess.yaw + int(_ROTATION_STEPS[best[1]]) * _RAY_SPACING_RAD), float(residuals[best])
