"""Finds unknown cells that the footprint is about to sweep, so that the robot can turn and observe them first."""

import math
from collections import Counter

import numpy as np

from memory_nav.control.config import LookAroundConfig
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.occupancy_grid import OccupancyGridMap

_MAX_HALF_FOV_DEGREES = 30.0  # the virtual camera's


class LookAroundBehavior:
    """Poses and paths (n, 2) are in the map frame."""

    def __init__(
        self,
        occupancy: OccupancyGridMap,
        robot: RobotProfile,
        start: Pose,
        config: LookAroundConfig = LookAroundConfig(),
    ) -> None:
        self.start = start
        self._occupancy = occupancy
        self._robot = robot
        self._config = config
        half_fov_degrees = min(robot.camera.fov_degrees / 2, _MAX_HALF_FOV_DEGREES)
        self._max_bearing = math.radians(half_fov_degrees - config.fov_margin_degrees)
        self._view_counts: Counter[tuple[int, ...]] = Counter()

    def find_unknown_bearing(self, pose: Pose, path: np.ndarray) -> tuple[float | None, bool]:
        """The bearing (radians) of an unknown cell outside the view, if any; and whether cells in view stay unknown."""
        config = self._config
        ahead = path[: config.path_point_count]
        radius = self._robot.sweep_radius
        window = self._occupancy.get_window(ahead, radius)
        points = self._occupancy.get_points(window, self._occupancy.get_unknown_mask(window))
        is_swept = (np.linalg.norm(points[:, None] - ahead, axis=2) < radius).any(1)
        # The robot cannot observe the floor under it or around its start, and has to assume that it is free.
        is_assumed_free = np.hypot(*(points - pose.xy).T) < radius + config.footprint_margin_m
        is_assumed_free |= np.hypot(*(points - self.start.xy).T) < config.start_clearance_m
        points = points[is_swept & ~is_assumed_free]
        if not len(points):
            self._view_counts.clear()
            return None, False
        x, y = pose.to_local(points).T
        bearings = np.arctan2(y, x - self._robot.camera.forward)
        candidates = []
        for cell, bearing in zip(map(tuple, (points // CELL_SIZE_M).astype(int)), bearings, strict=True):
            if abs(bearing) < self._max_bearing:
                self._view_counts[cell] += 1
            elif self._view_counts[cell] < config.max_view_count:
                candidates.append(float(bearing))
        return min(candidates, key=abs, default=None), len(points) - len(candidates) > config.max_ignored_cell_count
