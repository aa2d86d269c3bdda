"""The error models of simulated wheel odometry."""

from __future__ import annotations

import math
from typing import NamedTuple

from numpy.random import Generator

from memory_nav.core.geometry import Velocity

_HEADING_NOISE_RAD_PER_SQRT_M = math.radians(0.05)


class OdometryErrors(NamedTuple):
    distance_scale: float
    turn_scale: float
    heading_bias_rad_per_m: float

    def sample_errors(self, rng: Generator) -> OdometryErrors:
        """Each is uniform, with this one's as its limit."""
        return OdometryErrors(*(rng.uniform(-limit, limit) if limit else 0.0 for limit in self))


ODOMETRY_MODELS = {
    "ideal": OdometryErrors(0.005, 0.0, math.radians(0.01)),
    "typical": OdometryErrors(0.02, 0.03, math.radians(0.3)),  # an uncalibrated base
    "poor": OdometryErrors(0.05, 0.08, math.radians(1.0)),
}


class OdometryNoise:
    """Constant `errors`, drawn from one of ODOMETRY_MODELS, and a heading random walk."""

    def __init__(self, rng: Generator, model: str) -> None:
        self._rng = rng
        self.errors = ODOMETRY_MODELS[model].sample_errors(rng)

    def measure_velocity(self, velocity: Velocity, dt: float) -> Velocity:
        """The velocity that odometry reports for `dt` seconds at the true `velocity`."""
        distance_scale, turn_scale, heading_bias = self.errors
        distance = abs(velocity.linear) * dt
        heading_noise = _HEADING_NOISE_RAD_PER_SQRT_M * math.sqrt(distance) * self._rng.standard_normal()
        turn_rate = velocity.angular * (1 + turn_scale) + (heading_bias * distance + heading_noise) / dt
        return Velocity(velocity.linear * (1 + distance_scale), turn_rate)
