"""A lidar as a source for the collision monitor. It can only stop the robot: no scan reaches the map."""

import math

import numpy as np

from memory_nav.control.config import ControlConfig
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.status import Reason, ReasonCode

_NO_SCAN_REASON = Reason("no scan yet, and the lidar check is on", ReasonCode.SCAN_FAULT)
_STALE_REASON = Reason("scans are stale", ReasonCode.SCAN_FAULT)
_EMPTY_REASON = Reason("the scan holds no valid range", ReasonCode.SCAN_FAULT)
NO_LIDAR_REMEDY = "start with lidar_check:=false to drive without a lidar"


class LaserScanSource:
    """Poses are the base's, in the odom frame. Units are meters, radians and seconds."""

    def __init__(self, robot: RobotProfile, config: ControlConfig = ControlConfig()) -> None:
        if robot.lidar is None:
            raise UserError(f"lidar_check is true, but the robot profile has no lidar; add one, or {NO_LIDAR_REMEDY}")
        self._robot = robot
        self._mount = robot.lidar.pose
        self._config = config.laser_scan
        self._checker_config = config.footprint_checker
        self._points = np.empty((0, 2))
        self._scan_time = -math.inf
        self._is_empty = False

    def add_scan(self, now: float, pose: Pose, angles: np.ndarray, ranges: np.ndarray, range_min: float) -> None:
        """`pose`: when the scan was taken. By REP 117, a range of minus infinity is too close to measure."""
        ranges = np.where(np.isneginf(ranges), range_min, ranges)
        is_valid = (ranges >= range_min) & (ranges > 0) & np.isfinite(angles)
        is_near = is_valid & (ranges < self._config.max_range_m)
        points = ranges[is_near, None] * np.column_stack([np.cos(angles[is_near]), np.sin(angles[is_near])])
        self._points = pose.compose(self._mount).to_parent(points)
        self._scan_time = now
        self._is_empty = not is_valid.any()

    def get_input_fault(self, now: float) -> str:
        if not abs(now - self._scan_time) <= self._config.timeout_s:
            return _STALE_REASON if math.isfinite(self._scan_time) else _NO_SCAN_REASON
        return _EMPTY_REASON if self._is_empty else ""

    def is_collision_free(self, pose: Pose, command: Velocity, horizon: float) -> bool:
        points = pose.to_local(self._points)
        checker = FootprintCollisionChecker(self._robot.outline, points, config=self._checker_config)
        return checker.is_collision_free(command, horizon, self._config.margin_m)
