"""A rectangular room."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose


class Room(NamedTuple):
    """An axis-aligned rectangle, in meters in the world frame."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def sides(self) -> tuple[float, float]:
        return self.x1 - self.x0, self.y1 - self.y0

    def sample_pose(self, rng: Generator) -> Pose:
        yaw = rng.uniform(0, math.tau) if rng.random() < 0.5 else rng.integers(4) * math.pi / 2
        return Pose(rng.uniform(self.x0, self.x1), rng.uniform(self.y0, self.y1), yaw)

    def sample_wall_pose(self, rng: Generator, depth: float) -> Pose:
        """A pose whose back (-y) is `depth` from one of the walls."""
        x, y, _ = self.sample_pose(rng)
        side = int(rng.integers(4))
        positions = [(x, self.y0 + depth), (self.x1 - depth, y), (x, self.y1 - depth), (self.x0 + depth, y)]
        return Pose(*positions[side], side * math.pi / 2)

    def contains_box(self, low: np.ndarray, high: np.ndarray) -> bool:
        return bool(low[0] > self.x0 and low[1] > self.y0 and high[0] < self.x1 and high[1] < self.y1)
