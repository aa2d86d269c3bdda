"""The first-person view of a grid task: a 90 degree horizontal field of view, below the horizon."""

import math

import numpy as np
from numba import njit

from memory_nav.sim.tasks.grid_task import COLORS, EAST, FLOOR, HEADING_OFFSETS, NORTH, SOUTH, WALL, WEST

IMAGE_SIZE = 32
_CAMERA_HEIGHT_TILES = 1.6
_COLORED_HALF_WIDTH_TILES = 0.4  # the rest of a tile has the floor color
# A wall's shade encodes its orientation.
_FIRST_WALL_INDEX = len(COLORS)
PALETTE = np.concatenate([COLORS, np.outer((0.55, 0.8, 1.3, 1.05), COLORS[WALL]).astype(np.uint8)])


@njit(cache=True)
def _cast_ray(tiles: np.ndarray, row: int, column: int, row_step: float, column_step: float) -> tuple[float, int]:
    """The forward distance from a tile's center to the first wall on a ray, and the heading of entry."""
    depth_per_row = 1 / abs(row_step)
    depth_per_column = 1 / abs(column_step)
    next_row_depth = depth_per_row / 2
    next_column_depth = depth_per_column / 2
    while True:
        depth = min(next_row_depth, next_column_depth)
        if next_row_depth < next_column_depth:
            heading = SOUTH if row_step > 0 else NORTH
            next_row_depth += depth_per_row
        else:
            heading = EAST if column_step > 0 else WEST
            next_column_depth += depth_per_column
        row += HEADING_OFFSETS[heading, 0]
        column += HEADING_OFFSETS[heading, 1]
        if tiles[row, column] == WALL:
            return depth, heading


@njit(cache=True)
def render_palette_indices(tiles: np.ndarray, positions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """(batch, IMAGE_SIZE, IMAGE_SIZE): each pixel's index in PALETTE. Every grid must be closed by walls."""
    indices = np.empty((len(tiles), IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    for n in range(len(tiles)):
        forward = HEADING_OFFSETS[headings[n]]
        right = HEADING_OFFSETS[(headings[n] + 1) % 4]
        for x in range(IMAGE_SIZE):
            tangent = (2 * x + 1) / IMAGE_SIZE - 1
            row_step = forward[0] + tangent * right[0]
            column_step = forward[1] + tangent * right[1]
            wall_depth, heading = _cast_ray(tiles[n], positions[n, 0], positions[n, 1], row_step, column_step)
            for y in range(IMAGE_SIZE):
                depth = _CAMERA_HEIGHT_TILES * IMAGE_SIZE / (2 * y + 1)
                if depth >= wall_depth:
                    indices[n, y, x] = _FIRST_WALL_INDEX + heading
                    continue
                row = positions[n, 0] + depth * row_step
                column = positions[n, 1] + depth * column_step
                tile_row = math.floor(row + 0.5)
                tile_column = math.floor(column + 0.5)
                is_colored = max(abs(row - tile_row), abs(column - tile_column)) < _COLORED_HALF_WIDTH_TILES
                indices[n, y, x] = tiles[n, tile_row, tile_column] if is_colored else FLOOR
    return indices
