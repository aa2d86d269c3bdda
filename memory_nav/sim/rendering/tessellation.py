"""Converts primitives and meshes to vertex arrays, float32 (n, 10): position, normal, color, and material or part."""

import math

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.sim import raycast
from memory_nav.sim.scene.mesh import Mesh
from memory_nav.sim.scene.primitive import (
    BOX,
    CYLINDER,
    Material,
    Primitive,
    compute_outlines,
    make_box,
    make_primitive_table,
)

_TREAD_DEPTH_M = 0.27
_LINING_THICKNESS_M = 0.1


def tessellate_mesh(mesh: Mesh) -> np.ndarray:
    """One row for each vertex; `mesh.faces` indexes them."""
    return np.column_stack([mesh.vertices, mesh.normals, mesh.colors, mesh.parts]).astype(np.float32)


def tessellate_primitives(primitives: list[Primitive], is_top_only: bool = False) -> np.ndarray:
    """Three rows for each triangle, counterclockwise from outside."""
    table = make_primitive_table(primitives)
    return np.concatenate(
        [_tessellate_prisms(table[table[:, raycast.SHAPE] == shape], shape, is_top_only) for shape in (BOX, CYLINDER)]
    )


def make_drop_interior(drop: Primitive) -> list[Primitive]:
    """The walls, the lower floor and the steps below an opening."""
    x = drop.half_x
    y = drop.half_y
    depth = drop.bottom
    far_x = x + _LINING_THICKNESS_M
    far_y = y + _LINING_THICKNESS_M
    sides = [(-far_x, -y, -x, y), (x, -y, far_x, y), (-far_x, -far_y, far_x, -y), (-far_x, y, far_x, far_y)]
    parts = [make_box(*side, depth, 0, drop.material) for side in sides]
    parts.append(make_box(-x, -y, x, y, depth - 0.1, depth, Material.FLOOR))
    for index in range(1, math.ceil(-depth / drop.rise) if drop.rise else 0):
        parts.append(make_box(-x, -y, index * _TREAD_DEPTH_M - x, y, depth, -index * drop.rise, Material.FLOOR))
    return [part.transform(Pose(*drop[:3])) for part in parts]


def _tessellate_prisms(table: np.ndarray, shape: float, is_top_only: bool) -> np.ndarray:
    columns = table.T[..., None]
    x, y = compute_outlines(table, shape).transpose(2, 0, 1)

    def make_points(*coordinates: np.ndarray) -> np.ndarray:
        return np.stack([np.broadcast_to(values, x.shape) for values in coordinates], -1)

    low = make_points(x, y, columns[raycast.BOTTOM])
    high = make_points(x, y, columns[raycast.TOP] - columns[raycast.RISE])
    next_low = np.roll(low, -1, 1)
    next_high = np.roll(high, -1, 1)
    top, bottom = (
        make_points(columns[raycast.X], columns[raycast.Y], columns[z]) for z in (raycast.TOP, raycast.BOTTOM)
    )
    faces = [(top, high, next_high), (low, next_low, next_high), (low, next_high, high), (bottom, next_low, low)]
    triangles = np.array(faces[: 1 if is_top_only else 4]).transpose(2, 0, 3, 1, 4)  # prism, face, side, corner, axis
    normals = np.cross(triangles[..., 1, :] - triangles[..., 0, :], triangles[..., 2, :] - triangles[..., 0, :])
    vertices = np.zeros((*triangles.shape[:-1], 10), np.float32)
    vertices[..., :3] = triangles
    vertices[..., 3:6] = (normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12))[..., None, :]
    vertices[..., 9] = table[:, raycast.MATERIAL, None, None, None]
    return vertices.reshape(-1, 10)
