"""A floor plan's triangles in groups, and which groups a camera can see."""

from collections import defaultdict

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.sim import raycast
from memory_nav.sim.rendering.tessellation import make_drop_interior, tessellate_primitives
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import (
    MAX_FLAT_HEIGHT_M,
    WALL_HEIGHT_M,
    Material,
    Primitive,
    make_box,
    make_primitive_table,
)

_GROUP_SIDE_M = 2.5
_MARGIN_M = 5.0  # of floor and ceiling around the building


class SceneGeometry:
    """`vertices` holds all triangles but the meshes'. Each range is a (first vertex, vertex count) in it."""

    def __init__(self, floor_plan: FloorPlan) -> None:
        self.floor_plan = floor_plan
        self._arrays: list[np.ndarray] = []
        outline = (-_MARGIN_M, -_MARGIN_M, floor_plan.size[0] + _MARGIN_M, floor_plan.size[1] + _MARGIN_M)
        flat = [make_box(*outline, 0, 0, Material.FLOOR)]
        glass = []
        walls = []
        groups: dict[tuple[float, float], list[Primitive]] = defaultdict(list)
        for primitive in floor_plan.primitives:
            if primitive.top <= MAX_FLAT_HEIGHT_M:
                flat.append(primitive)
            elif primitive.material == Material.GLASS:
                glass.append(primitive)
            else:
                groups[primitive.x // _GROUP_SIDE_M, primitive.y // _GROUP_SIDE_M].append(primitive)
                if primitive.bottom == 0 and primitive.top >= WALL_HEIGHT_M:
                    walls.append(primitive)
        self.ground_range = self._add_range(sorted(flat, key=lambda layer: -layer.top), is_top_only=True)
        self.ceiling_range = self._add_range([make_box(*outline, WALL_HEIGHT_M, WALL_HEIGHT_M + 1, Material.CEILING)])
        self.glass_range = self._add_range(glass)
        self.drop_ranges = [self._add_range(make_drop_interior(drop)) for drop in floor_plan.drops]
        self.group_ranges = [self._add_range(group) for group in groups.values()]
        group_points = (self._arrays[index - len(groups)][:, :2] for index in range(len(groups)))
        corners = (np.append(points.min(0), points.max(0)) for points in group_points)
        bounds = [make_box(x0, y0, x1, y1, 0, 0, 0) for x0, y0, x1, y1 in corners]
        self._bounds = make_primitive_table(bounds + [mesh.bounds.transform(pose) for mesh, pose in floor_plan.meshes])
        self._walls = make_primitive_table(walls)
        self.vertices = np.concatenate(self._arrays)

    def __deepcopy__(self, memo: dict) -> "SceneGeometry":
        return self

    def find_visible(self, camera_pose: Pose, half_fov_tangent: float) -> list[int]:
        """Indices into `group_ranges` followed by the plan's meshes, nearest first."""
        x, y, yaw = map(float, camera_pose)
        return raycast.find_unoccluded(self._bounds, self._walls, x, y, yaw, half_fov_tangent).tolist()

    def _add_range(self, primitives: list[Primitive], is_top_only: bool = False) -> tuple[int, int]:
        first = sum(map(len, self._arrays))
        self._arrays.append(tessellate_primitives(primitives, is_top_only))
        return first, len(self._arrays[-1])
