"""Vertical boxes and cylinders, each with a material. Units are meters and radians."""

from __future__ import annotations

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from memory_nav.core.geometry import Pose

WALL_HEIGHT_M = 2.4
MAX_FLAT_HEIGHT_M = 0.012  # rugs and paint are lower than this, and are traversable
BOX = 0.0
CYLINDER = 1.0
_CYLINDER_ANGLES_RAD = np.arange(16) * math.tau / 16
_UNIT_OUTLINES = {
    BOX: np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]),
    CYLINDER: np.stack([np.cos(_CYLINDER_ANGLES_RAD), np.sin(_CYLINDER_ANGLES_RAD)], 1),
}


class Material(IntEnum):
    """The first material index of each category. `SceneAppearance` holds a texture for each index."""

    FLOOR = 0
    WALL = 3
    FURNITURE = 7
    RUG = 15
    PICTURE = 18
    TRIM = 20
    CEILING = 21
    GLASS = 22
    LAMP = 23
    COUNT = 24

    def sample_index(self, rng: np.random.Generator) -> int:
        return int(rng.integers(self, min(member for member in Material if member > self)))


class Primitive(NamedTuple):
    x: float
    y: float
    yaw: float
    half_x: float
    half_y: float
    bottom: float
    top: float
    material: int
    shape: float = BOX
    rise: float = 0.0  # height of the top's center above its rim; an exported world omits it

    def get_outline(self) -> np.ndarray:
        """Counterclockwise vertices (n, 2) in the parent frame."""
        return Pose(self.x, self.y, self.yaw).to_parent(_UNIT_OUTLINES[self.shape] * (self.half_x, self.half_y))

    def transform(self, pose: Pose) -> Primitive:
        return Primitive._make(pose.compose(Pose(*self[:3])) + self[3:])

    def is_obstacle(self, robot_height: float) -> bool:
        return self.top > MAX_FLAT_HEIGHT_M and self.bottom < robot_height


def make_box(x0: float, y0: float, x1: float, y1: float, bottom: float, top: float, material: int) -> Primitive:
    return Primitive((x0 + x1) / 2, (y0 + y1) / 2, 0.0, abs(x1 - x0) / 2, abs(y1 - y0) / 2, bottom, top, material)


def sample_shape(rng: np.random.Generator) -> float:
    return float(rng.choice([BOX, CYLINDER]))


def transform_primitives(primitives: list[Primitive], pose: Pose) -> list[Primitive]:
    """Converts `primitives` from the frame of `pose` to its parent frame."""
    return [primitive.transform(pose) for primitive in primitives]


def make_primitive_table(primitives: list[Primitive]) -> np.ndarray:
    """(n, 12) for compiled code: the fields of each primitive, then the cosine and sine of its yaw."""
    table = np.array(primitives, np.float64).reshape(-1, len(Primitive._fields))
    return np.column_stack([table, np.cos(table[:, 2]), np.sin(table[:, 2])])


def compute_outlines(table: np.ndarray, shape: float) -> np.ndarray:
    """(n, vertices, 2): `get_outline` for each row of a table whose primitives all have `shape`."""
    x, y, _, half_x, half_y, *_, cos, sin = table.T[..., None]
    u = _UNIT_OUTLINES[shape][:, 0] * half_x
    v = _UNIT_OUTLINES[shape][:, 1] * half_y
    return np.stack([x + cos * u - sin * v, y + sin * u + cos * v], -1)
