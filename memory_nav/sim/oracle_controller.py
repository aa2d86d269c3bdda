"""Drives between random goals using ground truth. It substitutes for teleoperation in recordings."""

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose, Velocity
from memory_nav.sim.ground_truth import GroundTruthMap

_GOAL_DISTANCE_RANGE_M = (3.0, 12.0)
_LOOKAHEAD_M = 0.3
_MAX_SPEED_M_S = 0.22
_MAX_TURN_RATE_RAD_S = 0.9


class OracleController:
    def __init__(self, ground_truth: GroundTruthMap, rng: Generator) -> None:
        self._map = ground_truth
        self._rng = rng
        self._cost = np.interp(ground_truth.clearance.cells, (0.1, 0.3, 0.6), (1000, 10, 1)).astype(np.float32)
        self._path = np.empty((0, 2))

    def compute_command(self, pose: Pose) -> Velocity:
        """`pose` is the true pose in the world frame."""
        while not (is_beyond_lookahead := np.hypot(*(self._path - pose.xy).T) > _LOOKAHEAD_M).any():
            goal = self._map.sample_goal(self._rng, pose, *_GOAL_DISTANCE_RANGE_M) or self._map.sample_pose(self._rng)
            self._path = self._map.plan_path(pose, goal, self._cost)
        self._path = self._path[is_beyond_lookahead.argmax() :]
        bearing = pose.bearing_to(self._path[0])
        turn_rate = float(np.clip(2 * bearing, -_MAX_TURN_RATE_RAD_S, _MAX_TURN_RATE_RAD_S))
        return Velocity(_MAX_SPEED_M_S * max(0.0, 1 - (bearing / 0.6) ** 2), turn_rate)
