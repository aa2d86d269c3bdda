"""A floor plan: primitives, meshes and drop-offs. Units are meters and radians."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from memory_nav.core.grid import Grid2D
from memory_nav.sim.scene.mesh import MeshInstance
from memory_nav.sim.scene.primitive import BOX, CYLINDER, Primitive, compute_outlines, make_primitive_table
from memory_nav.sim.scene.room import Room


@dataclass
class FloorPlan:
    """A building that spans (0, 0) to `size`. `wall_mask` marks the interior of thick walls."""

    building_type: str
    size: tuple[float, float]
    primitives: list[Primitive]
    wall_mask: Grid2D | None = None
    doors: list[Primitive] = field(default_factory=list)  # closed door panels; not included in `primitives`
    rooms: list[Room] = field(default_factory=list)
    meshes: list[MeshInstance] = field(default_factory=list)
    # Rectangular openings in the floor. `bottom` is their negative depth, and `rise` the height of each step
    # of a flight that descends along +x, or 0 for a sheer ledge.
    drops: list[Primitive] = field(default_factory=list)

    def get_obstacles(self, robot_height: float) -> list[Primitive]:
        """What a robot of `robot_height` would hit."""
        boxes = [box for instance in self.meshes for box in instance.get_collision_boxes(robot_height)]
        return [primitive for primitive in self.primitives if primitive.is_obstacle(robot_height)] + boxes

    def get_hazards(self, robot_height: float) -> list[Primitive]:
        """What a robot of `robot_height` would hit or fall from."""
        return self.get_obstacles(robot_height) + self.drops

    def make_empty_grid(self, resolution: float, margin: float = 0.3) -> Grid2D:
        column_count, row_count = (math.ceil((side + 2 * margin) / resolution) for side in self.size)
        return Grid2D(np.zeros((row_count, column_count), np.uint8), np.full(2, -margin), resolution)

    def rasterize_occupancy(self, robot_height: float, resolution: float = 0.025) -> Grid2D:
        """1 in every cell that contains an obstacle or a drop-off for a robot of `robot_height`."""
        return self.rasterize(self.get_hazards(robot_height), resolution)

    def rasterize(self, primitives: list[Primitive], resolution: float) -> Grid2D:
        """1 in every cell that `wall_mask` or one of `primitives` covers."""
        grid = self.make_empty_grid(resolution)
        if self.wall_mask is not None:
            grid.cells[:] = self.wall_mask.get_values(grid.to_points(*np.indices(grid.cells.shape)))
        for shape in (BOX, CYLINDER):
            table = make_primitive_table([primitive for primitive in primitives if primitive.shape == shape])
            for outline in grid.to_drawing_points(compute_outlines(table, shape)):
                cv2.fillConvexPoly(grid.cells, outline, 1, shift=4)
        return grid
