"""Velocity and acceleration limits."""

import math

from memory_nav.core.geometry import STOP, Velocity
from memory_nav.core.robot_profile import Limits


def _step_towards(value: float, target: float, limit: float, max_step: float) -> float:
    return min(max(min(max(target, value - max_step), value + max_step), -limit), limit)


class VelocitySmoother:
    def __init__(self, limits: Limits) -> None:
        self.last_command = STOP
        self._limits = limits

    def limit(self, desired: Velocity, dt: float) -> Velocity:
        """The nearest velocity that `dt` seconds allow. NaN for a non-finite input, which clamping would hide."""
        last = self.last_command
        limits = self._limits
        if not all(map(math.isfinite, (*desired, *last, dt))):
            return Velocity(math.nan, math.nan)
        return Velocity(
            _step_towards(last.linear, desired.linear, limits.speed, limits.acceleration * dt),
            _step_towards(last.angular, desired.angular, limits.turn_rate, limits.turn_acceleration * dt),
        )

    def record_command(self, command: Velocity) -> None:
        """Call it with what is really sent. A stop is never smoothed."""
        self.last_command = command
