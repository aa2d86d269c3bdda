"""A pedestrian who crosses in front of the robot."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.sim.scene.primitive import CYLINDER, Material, Primitive, transform_primitives

_CROSSING_DISTANCE_M = 1.3
_SPEED_M_S = 0.8
_HALF_WIDTH_M = 0.25
_SAMPLE_OFFSETS_M = np.arange(0, 1.3, 0.05)
_MIN_PATH_LENGTH_M = 0.8


@dataclass(frozen=True)
class Pedestrian:
    """Spawns at `start` (world frame), walks straight for `path_length` meters, and despawns."""

    start: Pose
    path_length: float
    start_time: float

    @classmethod
    def spawn_ahead(cls, robot_pose: Pose, clearance: Grid2D, now: float, is_leftward: bool) -> Pedestrian | None:
        """Returns None if the crossing point is occluded or the free path through it is too short."""
        crossing = robot_pose.compose(Pose(_CROSSING_DISTANCE_M, 0, np.pi / 2 if is_leftward else -np.pi / 2))
        if clearance.get_values(np.linspace(robot_pose.xy, crossing.xy, 30)).min() < 0.1:
            return None
        rays = (crossing.to_parent(np.outer(_SAMPLE_OFFSETS_M, (sign, 0))) for sign in (-1, 1))
        free_masks = (clearance.get_values(ray) >= _HALF_WIDTH_M for ray in rays)
        before, after = (_SAMPLE_OFFSETS_M[1] * np.cumprod(mask).sum() for mask in free_masks)
        path_length = before + after
        return cls(crossing.compose(Pose(-before)), path_length, now) if path_length >= _MIN_PATH_LENGTH_M else None

    def get_primitives(self, now: float) -> list[Primitive]:
        distance = _SPEED_M_S * (now - self.start_time)
        if distance > self.path_length:
            return []
        stride = 0.18 * np.sin(4.5 * distance)
        body = [Primitive(0, 0, 0, 0.2, 0.2, 0.8, 1.7, Material.FURNITURE + 1, CYLINDER)]
        for side in (-1, 1):
            body.append(Primitive(side * stride, side * 0.1, 0, 0.06, 0.06, 0.06, 0.8, Material.FURNITURE, CYLINDER))
            body.append(Primitive(side * stride + 0.05, side * 0.1, 0, 0.13, 0.05, 0, 0.08, Material.FURNITURE + 2))
        return transform_primitives(body, self.start.compose(Pose(distance)))
