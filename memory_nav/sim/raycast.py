"""Compiled ray and footprint tests against a table from `make_primitive_table`, in meters in the world frame."""

import math

import numpy as np
from numba import njit

from memory_nav.sim.scene.primitive import CYLINDER

# Columns of the primitive table.
X, Y, _YAW, HALF_X, HALF_Y, BOTTOM, TOP, MATERIAL, SHAPE, RISE, COS, SIN = range(12)


@njit(cache=True, inline="always")
def _intersect_slab(origin: float, direction: float, half_size: float) -> tuple[float, float, float]:
    """(t_enter, t_exit, sign of `direction`) of a 1-D ray through the interval from -half_size to half_size."""
    inverse = 1 / (direction + 1e-12)
    sign = math.copysign(1.0, inverse)
    return (-sign * half_size - origin) * inverse, (sign * half_size - origin) * inverse, sign


@njit(cache=True, inline="always")
def intersect_ray(table: np.ndarray, i: int, x: float, y: float, dx: float, dy: float) -> tuple:
    """(t_enter, t_exit, normal x, normal y) of a horizontal ray through primitive `i`. A miss has t_enter > t_exit."""
    px = x - table[i, X]
    py = y - table[i, Y]
    if table[i, SHAPE] == CYLINDER:
        radius = table[i, HALF_X]
        a = dx * dx + dy * dy
        b = px * dx + py * dy
        discriminant = b * b - a * (px * px + py * py - radius * radius)
        if discriminant <= 0:
            return 1.0, 0.0, 0.0, 0.0
        t_enter = (-b - math.sqrt(discriminant)) / a
        return t_enter, (-b + math.sqrt(discriminant)) / a, (px + t_enter * dx) / radius, (py + t_enter * dy) / radius
    cos = table[i, COS]
    sin = table[i, SIN]
    enter_x, exit_x, sign_x = _intersect_slab(cos * px + sin * py, cos * dx + sin * dy, table[i, HALF_X])
    enter_y, exit_y, sign_y = _intersect_slab(cos * py - sin * px, cos * dy - sin * dx, table[i, HALF_Y])
    if enter_x > enter_y:
        return enter_x, min(exit_x, exit_y), -sign_x * cos, -sign_x * sin
    return enter_y, min(exit_x, exit_y), sign_y * sin, -sign_y * cos


@njit(cache=True)
def cull_to_frustum(table: np.ndarray, x: float, y: float, yaw: float, half_fov_tangent: float) -> np.ndarray:
    """(n, 4): rows of (primitive index, min depth, min tangent, max tangent), nearest first."""
    cos = math.cos(yaw)
    sin = math.sin(yaw)
    visible = np.empty((len(table), 4))
    count = 0
    for i in range(len(table)):
        px = table[i, X] - x
        py = table[i, Y] - y
        right = sin * px - cos * py
        radius = math.sqrt(table[i, HALF_X] ** 2 + table[i, HALF_Y] ** 2)
        near = cos * px + sin * py - radius
        far = cos * px + sin * py + radius
        if far <= 0:
            continue
        min_tangent = min((right - radius) / near, (right - radius) / far) if near > 0 else -1e9
        max_tangent = max((right + radius) / near, (right + radius) / far) if near > 0 else 1e9
        if max_tangent > -half_fov_tangent and min_tangent < half_fov_tangent:
            visible[count] = (float(i), near, min_tangent, max_tangent)
            count += 1
    return visible[:count][np.argsort(visible[:count, 1])]


@njit(cache=True)
def cast_rays(table: np.ndarray, x: float, y: float, yaw: float, tangents: np.ndarray) -> np.ndarray:
    """The forward distance to the first primitive, for rays given as rightward tangents."""
    visible = cull_to_frustum(table, x, y, yaw, np.abs(tangents).max())
    depths = np.full(len(tangents), 1e3)
    for ray, tangent in enumerate(tangents):
        dx = math.cos(yaw) + tangent * math.sin(yaw)
        dy = math.sin(yaw) - tangent * math.cos(yaw)
        for n in range(len(visible)):
            if visible[n, 1] > depths[ray]:
                break
            if visible[n, 2] <= tangent <= visible[n, 3]:
                t_enter, t_exit, _, _ = intersect_ray(table, int(visible[n, 0]), x, y, dx, dy)
                if t_enter < t_exit and t_exit > 0:
                    depths[ray] = min(depths[ray], max(t_enter, 1e-3))
    return depths


@njit(cache=True)
def find_unoccluded(
    table: np.ndarray, walls: np.ndarray, x: float, y: float, yaw: float, half_fov_tangent: float
) -> np.ndarray:
    """The indices of the primitives in `table` that may be visible between `walls`, nearest first."""
    tangents = np.linspace(-half_fov_tangent, half_fov_tangent, 160)
    wall_depths = cast_rays(walls, x, y, yaw, tangents)
    visible = cull_to_frustum(table, x, y, yaw, half_fov_tangent)
    is_visible = np.empty(len(visible), np.bool_)
    for n in range(len(visible)):
        first = max(np.searchsorted(tangents, visible[n, 2]) - 1, 0)
        is_visible[n] = visible[n, 1] < wall_depths[first : np.searchsorted(tangents, visible[n, 3]) + 1].max()
    return visible[is_visible, 0].astype(np.int64)


@njit(cache=True)
def intersects_outline(table: np.ndarray, outline: np.ndarray) -> bool:
    """Whether any segment of the closed polygon `outline` (n, 2) intersects a primitive."""
    for i in range(len(table)):
        max_offset = table[i, HALF_X] + table[i, HALF_Y] + 0.7
        if abs(table[i, X] - outline[0, 0]) > max_offset or abs(table[i, Y] - outline[0, 1]) > max_offset:
            continue
        for vertex in range(len(outline)):
            x, y = outline[vertex - 1]
            t_enter, t_exit, _, _ = intersect_ray(table, i, x, y, outline[vertex, 0] - x, outline[vertex, 1] - y)
            if t_enter < t_exit and t_exit > 0 and t_enter < 1:
                return True
    return False
