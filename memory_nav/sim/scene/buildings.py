"""Procedurally generated homes, offices, mazes and halls."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import DisjointSet

from memory_nav.sim.scene import furniture
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.furniture_placement import make_floor_coverings, place_furniture
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, Primitive, make_box
from memory_nav.sim.scene.room import Room

_MIN_DOOR_WIDTH_M = 0.7


class _WallSegment(NamedTuple):
    """An axis-aligned segment: coordinate `axis` equals `position`, and the other runs from `low` to `high`."""

    axis: int
    position: float
    low: float
    high: float

    def make_primitive(self, near: float, far: float, bottom: float, top: float, material: int) -> Primitive:
        if self.axis == 0:
            return make_box(self.position + near, self.low, self.position + far, self.high, bottom, top, material)
        return make_box(self.low, self.position + near, self.high, self.position + far, bottom, top, material)

    @property
    def closed_door(self) -> Primitive:
        return self.make_primitive(-0.02, 0.02, 0, 2.0, Material.PICTURE)

    @property
    def center(self) -> np.ndarray:
        return np.roll([self.position, (self.low + self.high) / 2], self.axis)


def generate_building(building_type: str, rng: Generator, furnished: bool = False) -> FloorPlan:
    return _GENERATORS[building_type](rng, furnished)


def _find_shared_wall(a: Room, b: Room) -> _WallSegment | None:
    for axis, (first, second) in itertools.product((0, 1), ((a, b), (b, a))):
        low = max(a[1 - axis], b[1 - axis])
        high = min(a[3 - axis], b[3 - axis])
        if abs(first[axis + 2] - second[axis]) < 1e-6 and high - low > 1.05:
            return _WallSegment(axis, second[axis], low, high)
    return None


def _sample_doorway(rng: Generator, wall: _WallSegment) -> _WallSegment:
    width = min(rng.uniform(_MIN_DOOR_WIDTH_M, 1.1), wall.high - wall.low - 0.3)
    low = rng.uniform(wall.low + 0.15, wall.high - 0.149 - width)
    return wall._replace(low=low, high=low + width)


def _select_open_walls(rng: Generator, rooms: list[Room], loop_probability: float) -> list[_WallSegment]:
    """The walls of a random spanning tree over `rooms`, plus each other shared wall with `loop_probability`."""
    pairs = list(itertools.combinations(range(len(rooms)), 2))
    components = DisjointSet(range(len(rooms)))
    open_walls = []
    for pair in rng.permutation(len(pairs)):
        a, b = pairs[pair]
        wall = _find_shared_wall(rooms[a], rooms[b])
        if wall and (components.merge(a, b) or rng.random() < loop_probability):
            open_walls.append(wall)
    return open_walls


def _make_walls(
    rng: Generator, room: Room, gaps: list[_WallSegment], depth: float, material: int, panel_probability: float
) -> list[Primitive]:
    """The inner half of each wall of `room`, so that adjacent rooms can have different materials."""
    primitives = []
    for axis, end in itertools.product((0, 1), (0, 1)):
        position = room[axis + 2 * end]
        inward = 1 - 2 * end
        low, high = room[1 - axis :: 2]
        collinear = (gap for gap in gaps if gap.axis == axis and abs(gap.position - position) < 1e-6)
        cuts = sorted((gap.low, gap.high) for gap in collinear if low < gap.low < high)
        # Walls extend past the corners to close them, but not far enough to be visible from the adjacent room.
        endpoints = [low - 0.98 * depth, *itertools.chain(*cuts), high + 0.98 * depth]
        for start, stop in zip(endpoints[::2], endpoints[1::2], strict=True):
            segment = _WallSegment(axis, position, start, stop)
            primitives.append(segment.make_primitive(0, inward * depth, 0, WALL_HEIGHT_M, material))
            if stop - start > 1.6 and rng.random() < panel_probability:  # a closed door, a radiator or a picture
                left = rng.uniform(start + 0.2, stop - 1.1)
                bottom = float(rng.choice([0.0, 0.0, 0.15, 0.5]))
                panel = segment._replace(low=left, high=left + 0.85)
                panel_material = Material.PICTURE.sample_index(rng)
                primitives.append(panel.make_primitive(0, inward * (depth + 0.012), bottom, 1.9, panel_material))
    return primitives


def _compute_size(rooms: list[Room]) -> tuple[float, float]:
    return max(room.x1 for room in rooms), max(room.y1 for room in rooms)


def _make_floor_plan(
    building_type: str, rng: Generator, rooms: list[Room], doors: list[_WallSegment], furnished: bool
) -> FloorPlan:
    depth = rng.uniform(0.04, 0.08)
    primitives = [door.make_primitive(-depth, depth, 2.0, WALL_HEIGHT_M, Material.TRIM) for door in doors]
    for room in rooms:
        primitives += _make_walls(rng, room, doors, depth, Material.WALL.sample_index(rng), panel_probability=0.35)
        if rng.random() < 0.35:
            primitives.append(make_box(*room, 0, 0.001, Material.FLOOR.sample_index(rng)))
        if furnished:
            primitives += make_floor_coverings(rng, room)
            if min(room.sides) > 2.2:
                primitives += place_furniture(rng, room, [door.center for door in doors], rng.uniform(0.25, 0.5))
    return FloorPlan(
        building_type, _compute_size(rooms), primitives, doors=[door.closed_door for door in doors], rooms=rooms
    )


def _split_room(rng: Generator, room: Room, max_side: float) -> list[Room]:
    axis = int(room.sides[1] > room.sides[0])
    if room.sides[axis] < max(5.0, max_side * rng.uniform(0.8, 1.2)):
        return [room]
    cut = rng.uniform(room[axis] + 2.4, room[axis + 2] - 2.4)
    halves = (room._replace(y1=cut), room._replace(y0=cut)) if axis else (room._replace(x1=cut), room._replace(x0=cut))
    return [part for half in halves for part in _split_room(rng, half, max_side)]


def _generate_home(rng: Generator, furnished: bool) -> FloorPlan:
    return _generate_rooms(Room(0, 0, rng.uniform(9, 15), rng.uniform(7, 11)), rng, furnished)


def generate_square_building(rng: Generator, side: float) -> FloorPlan:
    """An unfurnished square home, `side` meters wide."""
    return _generate_rooms(Room(0, 0, side, side), rng, furnished=False)


def _generate_rooms(outline: Room, rng: Generator, furnished: bool) -> FloorPlan:
    rooms = _split_room(rng, outline, 5.5)
    walls = _select_open_walls(rng, rooms, loop_probability=0.3)
    return _make_floor_plan("home", rng, rooms, [_sample_doorway(rng, wall) for wall in walls], furnished)


def _generate_office(rng: Generator, furnished: bool) -> FloorPlan:
    """Rows of rooms along one or two corridors, with a transverse corridor at one end."""
    length = rng.uniform(13, 21)
    width = rng.uniform(1.4, 2.1)
    rows = ["rooms", "corridor", "rooms", "corridor", "rooms"][: rng.choice([3, 5])]
    y_bounds = np.cumsum([0.0] + [width if row == "corridor" else rng.uniform(2.9, 4.4) for row in rows])
    corridors = [Room(0, 0, width, y_bounds[-1])]
    offices = []
    for row, low, high in zip(rows, y_bounds[:-1], y_bounds[1:], strict=True):
        if row == "corridor":
            corridors.append(Room(width, low, length, high))
        else:
            count = int((length - width) / rng.uniform(3.0, 4.6))
            cuts = np.linspace(width, length, count + 1) + np.pad(rng.uniform(-0.3, 0.3, count - 1), 1)
            offices += [Room(left, low, right, high) for left, right in itertools.pairwise(cuts)]
    doors = [_WallSegment(0, width, corridor.y0 + 0.1, corridor.y1 - 0.1) for corridor in corridors[1:]]
    for office in offices:
        walls = [wall for corridor in corridors[1:] if (wall := _find_shared_wall(office, corridor))]
        chosen = rng.permutation(len(walls))[: 1 + (rng.random() < 0.25)]
        doors += [_sample_doorway(rng, walls[index]) for index in chosen]
    for a, b in itertools.pairwise(offices):
        if (wall := _find_shared_wall(a, b)) and rng.random() < 0.15:
            doors.append(_sample_doorway(rng, wall))
    return _make_floor_plan("office", rng, corridors + offices, doors, furnished)


def _generate_maze(rng: Generator, furnished: bool) -> FloorPlan:
    cell_size = rng.uniform(1.2, 1.6)
    depth = rng.uniform(0.04, 0.07)
    column_count, row_count = rng.integers(6, 9, 2)
    indices = np.ndindex(row_count, column_count)
    cells = [Room(x * cell_size, y * cell_size, (x + 1) * cell_size, (y + 1) * cell_size) for y, x in indices]
    gaps = _select_open_walls(rng, cells, loop_probability=0.06)
    open_walls = {(gap.axis, round(gap.position / cell_size), round(gap.low / cell_size)) for gap in gaps}
    primitives = []
    for axis, line_count, length in ((0, column_count, row_count), (1, row_count, column_count)):
        for line in range(line_count + 1):
            closed = [(axis, line, step) not in open_walls for step in range(length)]
            for is_closed, run in itertools.groupby(range(length), closed.__getitem__):
                if is_closed:
                    steps = list(run)
                    extent = steps[0] * cell_size - 0.98 * depth, (steps[-1] + 1) * cell_size + 0.98 * depth
                    wall = _WallSegment(axis, line * cell_size, *extent)
                    material = Material.WALL.sample_index(rng)
                    primitives.append(wall.make_primitive(-depth, depth, 0, WALL_HEIGHT_M, material))
    if furnished:
        for index in rng.permutation(len(cells))[: len(cells) // 4]:
            make_piece = furniture.MAZE_FACTORIES[rng.integers(len(furniture.MAZE_FACTORIES))]
            pose = cells[index].sample_wall_pose(rng, 0.25)
            primitives += [part.transform(pose) for part in make_piece(rng)]
        primitives += make_floor_coverings(rng, Room(0, 0, *_compute_size(cells)))
    return FloorPlan("maze", _compute_size(cells), primitives, doors=[gap.closed_door for gap in gaps], rooms=cells)


def _generate_hall(rng: Generator, furnished: bool) -> FloorPlan:
    """One large room, with partitions at any angle."""
    room = Room(0, 0, rng.uniform(9, 20), rng.uniform(8, 14))
    primitives = _make_walls(rng, room, [], 0.08, Material.WALL.sample_index(rng), panel_probability=0.5)
    primitives += make_floor_coverings(rng, room)
    for _ in range(int(math.prod(room.sides) / 22)):
        half_size = rng.uniform(0.2, 1.6), float(rng.choice([0.03, 0.08, 0.3]))
        pose = room.sample_pose(rng)
        top = rng.uniform(0.4, WALL_HEIGHT_M)
        primitives.append(Primitive(*pose, *half_size, 0, top, Material.WALL.sample_index(rng)))
        pose = room.sample_pose(rng)
        primitives += [part.transform(pose) for part in furniture.make_pot(rng)]
    if furnished:
        primitives += place_furniture(rng, room, [], rng.uniform(0.15, 0.35))
    return FloorPlan("hall", _compute_size([room]), primitives, rooms=[room])


# The keys are the values of --kind. Seeded episodes select a type by its index.
_GENERATORS = {"home": _generate_home, "office": _generate_office, "maze": _generate_maze, "hall": _generate_hall}
BUILDING_TYPES = tuple(_GENERATORS)
