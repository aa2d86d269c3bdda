"""Generated buildings with mesh furniture and every kind of hazard."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene import fixtures, furniture
from memory_nav.sim.scene.buildings import generate_building
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.furniture_placement import RoomLayout, make_floor_coverings
from memory_nav.sim.scene.mesh import Mesh, MeshInstance
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Primitive, transform_primitives
from memory_nav.sim.scene.room import Room

_MIN_FURNISHED_SIDE_M = 2.2
_MAX_CORRIDOR_ITEM_DEPTH_M = 0.45
_PRIMITIVE_PIECE_FRACTION = 0.2  # thin legs, low bases and low overhangs, which few meshes have
_CATEGORY_WEIGHTS = {"Living room": 2.0, "Office": 3.0, "Exterior": 0.5, "Vehicles": 0.5}


def generate_realistic_building(
    building_type: str, rng: Generator, meshes: Sequence[Mesh], drop_probability: float = 0.25
) -> FloorPlan:
    """Each room has a stairwell or a ledge with `drop_probability`, if it fits."""
    plan = generate_building(building_type, rng)
    is_maze = building_type == "maze"
    for wall in [
        primitive for primitive in plan.primitives if primitive.bottom == 0 and primitive.top == WALL_HEIGHT_M
    ]:
        plan.primitives += fixtures.make_wall_fixtures(rng, wall, may_protrude=not is_maze)
    for door in [] if is_maze else plan.doors:
        plan.primitives += fixtures.make_doorway_fixtures(rng, door)
    for room in plan.rooms:
        plan.primitives += fixtures.make_lamps(rng, room) + fixtures.make_floor_marks(rng, room)
        plan.primitives += [] if building_type == "hall" else make_floor_coverings(rng, room)
        layout = RoomLayout(room, [] if is_maze else [np.array(door[:2]) for door in plan.doors])
        if min(room.sides) > _MIN_FURNISHED_SIDE_M:
            _add_hazards(plan, rng, layout, drop_probability)
            _add_furniture(plan, rng, layout, meshes)
        else:
            _add_corridor_items(plan, rng, layout, meshes)
    return plan


def _count_rooms(room: Room) -> int:
    """A hall counts as several."""
    return max(1, round(math.prod(room.sides) / 40))


def _add_hazards(plan: FloorPlan, rng: Generator, layout: RoomLayout, drop_probability: float) -> None:
    for _ in range(_count_rooms(layout.room)):
        if rng.random() < drop_probability:
            drop = fixtures.make_stairwell(rng) if rng.random() < 0.7 else fixtures.make_ledge(rng)
            drop = drop.transform(Pose(yaw=rng.integers(4) * math.pi / 2))
            if pose := layout.try_place(rng, [drop], is_against_wall=rng.random() < 0.7):
                plan.drops.append(drop.transform(pose))
        if rng.random() < 0.15:
            _add_piece(plan, rng, layout, fixtures.make_glass_door(rng), is_against_wall=False)


def _add_piece(
    plan: FloorPlan, rng: Generator, layout: RoomLayout, piece: list[Primitive], is_against_wall: bool
) -> None:
    if pose := layout.try_place(rng, piece, is_against_wall):
        plan.primitives += transform_primitives(piece, pose)


def _add_mesh(
    plan: FloorPlan, rng: Generator, layout: RoomLayout, meshes: Sequence[Mesh], is_against_wall: bool
) -> None:
    weights = np.array([_CATEGORY_WEIGHTS.get(mesh.name.split("/")[0], 1.0) for mesh in meshes])
    mesh = meshes[rng.choice(len(meshes), p=weights / weights.sum())]
    if pose := layout.try_place(rng, [mesh.bounds], is_against_wall):
        plan.meshes.append(MeshInstance(mesh, pose))


def _add_furniture(plan: FloorPlan, rng: Generator, layout: RoomLayout, meshes: Sequence[Mesh]) -> None:
    density = rng.uniform(0.3, 0.8) if _count_rooms(layout.room) == 1 else rng.uniform(0.2, 0.5)
    for _ in range(round(density * math.prod(layout.room.sides))):
        is_against_wall = rng.random() < 0.6
        if rng.random() < _PRIMITIVE_PIECE_FRACTION:
            _add_piece(plan, rng, layout, furniture.sample_piece(rng, is_against_wall), is_against_wall)
        else:
            _add_mesh(plan, rng, layout, meshes, is_against_wall)


def _add_corridor_items(plan: FloorPlan, rng: Generator, layout: RoomLayout, meshes: Sequence[Mesh]) -> None:
    """Shallow items along the walls of a corridor, or of a maze's cell."""
    shallow = [
        mesh for mesh in meshes if 2 * mesh.bounds.half_y < _MAX_CORRIDOR_ITEM_DEPTH_M and mesh.bounds.half_x < 0.4
    ]
    for _ in range(rng.poisson(math.prod(layout.room.sides) / 12) if shallow else 0):
        _add_mesh(plan, rng, layout, shallow, is_against_wall=True)
