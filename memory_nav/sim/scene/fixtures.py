"""What a building has besides walls and furniture: doors, pillars, lamps, glass, thresholds, cables and drop-offs."""

import math

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, Primitive, make_box, transform_primitives
from memory_nav.sim.scene.room import Room

_DOOR_HEIGHT_M = 2.0


def _get_face_pose(wall: Primitive, side: int) -> tuple[Pose, float]:
    """The center of one long face, with +y out of it, and the face's half length."""
    yaw = (wall.half_y > wall.half_x) * math.pi / 2 + side * math.pi
    pose = Pose(wall.x, wall.y, wall.yaw + yaw).compose(Pose(0, min(wall.half_x, wall.half_y)))
    return pose, max(wall.half_x, wall.half_y)


def _make_frame(half_width: float, half_depth: float, post_width: float, material: int) -> list[Primitive]:
    outer = half_width + post_width
    posts = [
        make_box(sign * half_width, -half_depth, sign * outer, half_depth, 0, _DOOR_HEIGHT_M, material)
        for sign in (-1, 1)
    ]
    return [
        *posts,
        make_box(-outer, -half_depth, outer, half_depth, _DOOR_HEIGHT_M, _DOOR_HEIGHT_M + post_width, material),
    ]


def _make_closed_door(rng: Generator) -> list[Primitive]:
    material = rng.choice([Material.PICTURE, Material.FURNITURE]).item()
    leaf = make_box(-0.42, 0, 0.42, 0.008, 0, _DOOR_HEIGHT_M, Material(material).sample_index(rng))
    # A kick plate, or the dark gap under the leaf.
    plate = leaf._replace(
        half_y=0.008, top=float(rng.choice([0.015, 0.25])), material=Material.FURNITURE.sample_index(rng)
    )
    return [leaf, *[plate] * (rng.random() < 0.6), *_make_frame(0.42, 0.025, 0.07, Material.TRIM)]


def make_wall_fixtures(rng: Generator, wall: Primitive, may_protrude: bool) -> list[Primitive]:
    """Closed doors, sockets and signs; with `may_protrude` also pillars and wall-hung units."""
    parts = []
    for side in (0, 1):
        pose, half_length = _get_face_pose(wall, side)
        for offset in np.arange(0.9 - half_length + rng.uniform(0, 0.6), half_length - 0.9, 1.5):
            choice = rng.random()
            half_width = rng.uniform(0.15, 0.5)
            depth = rng.uniform(0.08, 0.25)
            material = Material.FURNITURE.sample_index(rng)
            piece = []
            if choice < 0.15:
                piece = _make_closed_door(rng)
            elif choice < 0.3:
                bottom = rng.uniform(0.15, 0.9)
                piece = [make_box(0, 0, half_width / 2, 0.006, bottom, bottom + depth, material)]
            elif choice < 0.35 and may_protrude:
                piece = [make_box(0, 0, half_width, depth, 0, WALL_HEIGHT_M, wall.material)]
            elif choice < 0.38 and may_protrude:
                piece = [make_box(-half_width, 0, half_width, depth, rng.uniform(0.06, 0.35), 0.8, material)]
            parts += transform_primitives(piece, pose.compose(Pose(offset)))
    return parts


def make_doorway_fixtures(rng: Generator, door: Primitive) -> list[Primitive]:
    """A frame and a threshold, each at random, for the opening that `door` would close."""
    pose, half_width = _get_face_pose(door, 0)
    parts = _make_frame(half_width - 0.002, 0.11, 0.06, Material.TRIM) * (rng.random() < 0.6)
    if rng.random() < 0.4:
        half_depth = rng.uniform(0.015, 0.08)
        parts.append(
            make_box(-half_width, -half_depth, half_width, half_depth, 0, 0.01, Material.RUG.sample_index(rng))
        )
    return transform_primitives(parts, pose)


def make_glass_door(rng: Generator) -> list[Primitive]:
    """A closed, framed pane with a bottom rail."""
    half_width = rng.uniform(0.35, 0.6)
    material = Material.FURNITURE.sample_index(rng)
    rail = make_box(-half_width, -0.02, half_width, 0.02, 0, rng.uniform(0.03, 0.15), material)
    pane = rail._replace(half_y=0.004, top=_DOOR_HEIGHT_M, material=Material.GLASS)
    return [rail, pane, *_make_frame(half_width, 0.025, rng.uniform(0.03, 0.09), material)]


def make_lamps(rng: Generator, room: Room) -> list[Primitive]:
    """Ceiling lights, which a glossy floor reflects."""
    half_size = rng.uniform(0.1, 0.6), rng.uniform(0.08, 0.3)
    poses = (room.sample_pose(rng) for _ in range(rng.poisson(math.prod(room.sides) / 7)))
    return [Primitive(*pose, *half_size, WALL_HEIGHT_M - 0.03, WALL_HEIGHT_M - 0.001, Material.LAMP) for pose in poses]


def make_floor_marks(rng: Generator, room: Room) -> list[Primitive]:
    """Cables and scraps, which a robot drives over."""
    parts = []
    area = math.prod(room.sides)
    for _ in range(rng.poisson(area / 40)):
        pose = room.sample_pose(rng)
        curvature = 0.0
        material = Material.FURNITURE.sample_index(rng)
        for _segment in range(rng.integers(8, 25)):
            parts.append(Primitive(*pose, 0.05, 0.005, 0, 0.009, material))
            curvature = 0.7 * curvature + rng.normal(0, 0.15)
            pose = pose.compose(Pose(0.045, 0, curvature)).compose(Pose(0.045))
    for _ in range(rng.poisson(area * rng.choice([0, 0.05, 0.4]))):
        pose = room.sample_pose(rng)
        half_x, half_y = rng.uniform(0.005, 0.05, 2)
        parts.append(Primitive(*pose, half_x, half_y, 0, 0.008, Material.RUG.sample_index(rng)))
    return parts


def make_stairwell(rng: Generator) -> Primitive:
    """An opening for `FloorPlan.drops`, with a flight of stairs going down."""
    half_length = rng.uniform(0.8, 1.4)
    rise = rng.uniform(0.15, 0.2)
    material = Material.WALL.sample_index(rng)
    return Primitive(0, 0, 0, half_length, rng.uniform(0.4, 0.7), -7 * half_length * rise, 0, material, rise=rise)


def make_ledge(rng: Generator) -> Primitive:
    """An opening for `FloorPlan.drops`: a sunken part of the floor."""
    material = Material(int(rng.choice([Material.WALL, Material.FURNITURE]))).sample_index(rng)
    return Primitive(0, 0, 0, rng.uniform(0.5, 1.2), rng.uniform(0.4, 0.9), -rng.uniform(0.15, 0.9), 0, material)
