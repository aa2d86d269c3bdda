"""Checks the swept footprint against obstacle points."""

from __future__ import annotations

import math

import numpy as np
from numba import njit

from memory_nav.control.config import FootprintCheckerConfig
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.mapping.occupancy_grid import OccupancyGridMap

_STEP_LENGTH_M = 0.02  # between the poses at which an arc is sampled
_ROTATION_RADIUS_M = 0.3  # converts an angle to such a length


@njit(cache=True)
def compute_footprint_distances(
    outline: np.ndarray, points: np.ndarray, linear: float, angular: float, duration: float
) -> np.ndarray:
    """For each point, its minimum distance outside the convex `outline` as that drives an arc; negative inside.

    `outline` and `points` are (n, 2), in the base frame. Units are meters, radians and seconds.
    """
    side_count = len(outline)
    normals = np.empty((side_count, 2))
    offsets = np.empty(side_count)
    for side in range(side_count):
        direction = outline[side] - outline[side - 1]
        normals[side] = np.array([direction[1], -direction[0]]) / math.hypot(direction[0], direction[1])
        offsets[side] = normals[side, 0] * outline[side, 0] + normals[side, 1] * outline[side, 1]
    min_distances = np.full(len(points), np.inf)
    step_count = 1 + int(duration * (abs(linear) + _ROTATION_RADIUS_M * abs(angular)) / _STEP_LENGTH_M)
    step_angle = angular * duration / step_count
    step_length = linear * duration / step_count
    x = y = yaw = 0.0
    for _ in range(step_count):
        x += step_length * math.cos(yaw + step_angle / 2)
        y += step_length * math.sin(yaw + step_angle / 2)
        yaw += step_angle
        cos = math.cos(yaw)
        sin = math.sin(yaw)
        for index in range(len(points)):
            dx = points[index, 0] - x
            dy = points[index, 1] - y
            local_x = cos * dx + sin * dy
            local_y = cos * dy - sin * dx
            distance = -np.inf
            for side in range(side_count):
                distance = max(distance, normals[side, 0] * local_x + normals[side, 1] * local_y - offsets[side])
            min_distances[index] = min(min_distances[index], distance)
    return min_distances


class FootprintCollisionChecker:
    def __init__(
        self,
        outline: np.ndarray,
        points: np.ndarray,
        speed_range: tuple[float, float] = (-math.inf, math.inf),
        config: FootprintCheckerConfig = FootprintCheckerConfig(),
    ) -> None:
        """`points`: obstacles (n, 2) in the base frame. `speed_range`: what the base permits, in m/s."""
        self._outline = outline
        self._speed_range = speed_range
        inscribed_radius = -compute_footprint_distances(outline, np.zeros((1, 2)), 0.0, 0.0, 0.0)[0]
        self._is_circular = np.hypot(*outline.T).max() - inscribed_radius < config.circle_tolerance_m
        distances = compute_footprint_distances(outline, points, 0.0, 0.0, 0.0)
        is_plausible = distances > -config.max_penetration_m
        self._points = points[is_plausible]
        self._max_margins = distances[is_plausible] - config.approach_tolerance_m

    @classmethod
    def from_map(
        cls,
        occupancy: OccupancyGridMap,
        pose: Pose,
        outline: np.ndarray,
        extra_points: np.ndarray,
        speed_range: tuple[float, float] = (-math.inf, math.inf),
        config: FootprintCheckerConfig = FootprintCheckerConfig(),
    ) -> FootprintCollisionChecker:
        """For the occupied cells near `pose`, and `extra_points` (n, 2). Both are in the map frame."""
        window = occupancy.get_window(pose.xy[None], config.map_range_m)
        points = np.concatenate([occupancy.get_points(window, occupancy.get_occupied_mask(window)), extra_points])
        return cls(outline, pose.to_local(points), speed_range, config)

    def is_collision_free(self, velocity: Velocity, duration: float, margin: float) -> bool:
        """Whether `duration` seconds at `velocity` keep `margin` meters. A nearer point may not come nearer still."""
        linear, angular = map(float, velocity)
        if not self._speed_range[0] <= linear <= self._speed_range[1]:
            return False
        if self._is_circular and linear == 0:
            return True  # only the corners of the polygon that approximates the circle would come nearer
        distances = compute_footprint_distances(self._outline, self._points, linear, angular, duration)
        return bool((distances >= np.minimum(margin, self._max_margins)).all())
