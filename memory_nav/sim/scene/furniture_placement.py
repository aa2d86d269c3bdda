"""Places furniture, rugs and painted lines in rooms, keeping doorways clear."""

import math

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene import furniture
from memory_nav.sim.scene.primitive import BOX, CYLINDER, Material, Primitive, transform_primitives
from memory_nav.sim.scene.room import Room

_DOORWAY_CLEARANCE_M = 0.85


def _compute_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return points.min(0), points.max(0)


class RoomLayout:
    """Finds positions in `room` whose bounding boxes overlap neither each other nor a doorway."""

    def __init__(self, room: Room, door_centers: list[np.ndarray]) -> None:
        self.room = room
        self._occupied_boxes = [(door - _DOORWAY_CLEARANCE_M, door + _DOORWAY_CLEARANCE_M) for door in door_centers]

    def try_place(self, rng: Generator, piece: list[Primitive], is_against_wall: bool) -> Pose | None:
        """Reserves and returns a pose for `piece`, or returns None if it does not fit."""
        (left, back), (right, front) = _compute_bounds(np.concatenate([part.get_outline() for part in piece]))
        corners = np.array([[left, back], [left, front], [right, back], [right, front]])
        for _ in range(8):
            pose = self.room.sample_wall_pose(rng, 0.1 - back) if is_against_wall else self.room.sample_pose(rng)
            low, high = _compute_bounds(pose.to_parent(corners))
            overlaps = ((low < box[1]).all() and (high > box[0]).all() for box in self._occupied_boxes)
            if self.room.contains_box(low, high) and not any(overlaps):
                self._occupied_boxes.append((low, high))
                return pose
        return None


def place_furniture(rng: Generator, room: Room, door_centers: list[np.ndarray], density: float) -> list[Primitive]:
    """Attempts `density` pieces per square meter, and omits those that do not fit."""
    primitives: list[Primitive] = []
    layout = RoomLayout(room, door_centers)
    for _ in range(round(density * math.prod(room.sides))):
        is_against_wall = rng.random() < 0.55
        piece = furniture.sample_piece(rng, is_against_wall)
        if pose := layout.try_place(rng, piece, is_against_wall):
            primitives += transform_primitives(piece, pose)
    return primitives


def make_floor_coverings(rng: Generator, room: Room) -> list[Primitive]:
    """Rugs and painted lines: image edges on the floor that are not obstacles."""
    primitives = []
    area = math.prod(room.sides)
    for layer in range(min(8, rng.poisson(area / 16))):
        half_x = rng.uniform(0.25, 1.2)
        half_y = rng.uniform(0.25, 0.8)
        shape, half_y = (CYLINDER, half_x) if rng.random() < 0.2 else (BOX, half_y)
        top = 0.003 + 0.0005 * layer
        pose = room.sample_pose(rng)
        primitives.append(Primitive(*pose, half_x, half_y, 0, top, Material.RUG.sample_index(rng), shape))
    if rng.random() < (0.7 if area > 60 else 0.12):
        material = Material.RUG.sample_index(rng)
        for _ in range(1 + int(area / 12)):
            pose = room.sample_pose(rng)
            primitives.append(Primitive(*pose, rng.uniform(0.5, 4), rng.uniform(0.02, 0.1), 0, 0.002, material))
    return primitives
