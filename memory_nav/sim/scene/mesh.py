"""A triangle mesh, and the boxes that cover the part of it that a robot of a given height would hit."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene.primitive import MAX_FLAT_HEIGHT_M, Material, Primitive, make_box, transform_primitives

_RESOLUTION_M = 0.01


@dataclass(frozen=True, eq=False)
class Mesh:
    """Stands on z = 0, centered on the origin, with its back toward -y. `name` starts with its category."""

    name: str
    vertices: np.ndarray = field(repr=False)  # (n, 3), in meters
    normals: np.ndarray = field(repr=False)  # (n, 3), of any length
    colors: np.ndarray = field(repr=False)  # (n, 3), uint8 RGB
    parts: np.ndarray = field(repr=False)  # (n,): vertices of one material share an index
    faces: np.ndarray = field(repr=False)  # (m, 3)
    _boxes: dict[float, list[Primitive]] = field(default_factory=dict, repr=False, init=False)

    def __deepcopy__(self, memo: dict) -> Mesh:
        return self

    @cached_property
    def bounds(self) -> Primitive:
        x, y, z = np.abs(self.vertices).max(0).tolist()
        return make_box(-x, -y, x, y, 0, z, Material.FURNITURE)

    @cached_property
    def surface_points(self) -> np.ndarray:
        """(n, 3), about 4 cm apart."""
        triangles = self.vertices[self.faces].astype(float)
        areas = (
            np.linalg.norm(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]), axis=1) / 2
        )
        rng = np.random.default_rng(0)
        indices = rng.choice(len(areas), int(areas.sum() / 0.04**2) + 1, p=areas / areas.sum())
        return (rng.dirichlet(np.ones(3), len(indices))[..., None] * triangles[indices]).sum(1)

    @cached_property
    def _lowest_heights(self) -> np.ndarray:
        half_size = np.array([self.bounds.half_x, self.bounds.half_y, 0])
        column_count, row_count, _ = (2 * half_size / _RESOLUTION_M + 2).astype(int)
        heights = np.full((row_count, column_count), np.inf)
        _rasterize_lowest((self.vertices + half_size)[self.faces], heights)
        return heights

    def get_collision_boxes(self, robot_height: float) -> list[Primitive]:
        """They cover every centimeter cell in which the surface is lower than `robot_height`."""
        if robot_height not in self._boxes:
            corner = -np.array([self.bounds.half_x, self.bounds.half_y] * 2)
            self._boxes[robot_height] = [
                make_box(x0, y0, x1, y1, 0, self.bounds.top, Material.FURNITURE)
                for x0, y0, x1, y1 in (
                    _find_rectangles(self._lowest_heights < robot_height) * _RESOLUTION_M + corner
                ).tolist()
            ]
        return self._boxes[robot_height]


class MeshInstance(NamedTuple):
    mesh: Mesh
    pose: Pose

    def get_collision_boxes(self, robot_height: float) -> list[Primitive]:
        return transform_primitives(self.mesh.get_collision_boxes(robot_height), self.pose)


@njit(cache=True)
def _rasterize_lowest(triangles: np.ndarray, heights: np.ndarray) -> None:
    """Lowers each cell of `heights` to the lowest point of `triangles` (n, 3, 3) in it, ignoring flat parts."""
    for a, b, c in triangles:
        row_count = int(2 * max(np.abs(b - a).max(), np.abs(c - a).max()) / _RESOLUTION_M) + 2
        column_count = int(2 * np.abs(c - b).max() / _RESOLUTION_M) + 2
        for u in np.linspace(0, 1, row_count):
            for index in range(column_count):
                v = u * index / (column_count - 1)
                z = a[2] + u * (b[2] - a[2]) + v * (c[2] - b[2])
                if z > MAX_FLAT_HEIGHT_M:
                    column = int((a[0] + u * (b[0] - a[0]) + v * (c[0] - b[0])) / _RESOLUTION_M)
                    row = int((a[1] + u * (b[1] - a[1]) + v * (c[1] - b[1])) / _RESOLUTION_M)
                    heights[row, column] = min(heights[row, column], z)


def _find_rectangles(mask: np.ndarray) -> np.ndarray:
    """(n, 4): the (x0, y0, x1, y1) of disjoint rectangles whose union is `mask`. Equal runs of adjacent rows merge."""
    rectangles = []
    first_rows: dict[tuple[int, int], int] = {}
    is_edge = np.diff(np.pad(mask, ((0, 1), (1, 1))))
    for index in np.flatnonzero(np.diff(is_edge, axis=0, prepend=False).any(1)).tolist():
        edges = is_edge[index].nonzero()[0].tolist()
        runs = {run: first_rows.pop(run, index) for run in zip(edges[::2], edges[1::2], strict=True)}
        rectangles += [(start, first_row, stop, index) for (start, stop), first_row in first_rows.items()]
        first_rows = runs
    return np.array(rectangles).reshape(-1, 4)
