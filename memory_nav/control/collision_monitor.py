"""The last check of every command, against the map and the laser scan."""

import math

from memory_nav.control.config import CollisionMonitorConfig
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.laser_scan_source import LaserScanSource
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.robot_profile import Limits


class CollisionMonitor:
    def __init__(
        self,
        limits: Limits,
        config: CollisionMonitorConfig = CollisionMonitorConfig(),
        laser_source: LaserScanSource | None = None,
    ) -> None:
        self.laser_source = laser_source
        self._limits = limits
        self._config = config

    def check(
        self, command: Velocity, collision_checker: FootprintCollisionChecker, odom_pose: Pose
    ) -> tuple[Velocity, str]:
        """Returns `command`, or a stop and its cause."""
        if not all(map(math.isfinite, command)):
            return STOP, "the driver's command is not finite"
        horizon = self.compute_stopping_horizon(command)
        if not collision_checker.is_collision_free(command, horizon, self._config.margin_m):
            return STOP, "an obstacle is in the footprint's way"
        if self.laser_source and not self.laser_source.is_collision_free(odom_pose, command, horizon):
            return STOP, "the lidar sees an obstacle in the footprint's way"
        return command, ""

    def compute_stopping_horizon(self, command: Velocity) -> float:
        """The seconds at `command` that cover the same distance as reacting and braking."""
        limits = self._limits
        braking_time = max(abs(command.linear) / limits.acceleration, abs(command.angular) / limits.turn_acceleration)
        return self._config.reaction_time_s + braking_time / 2
