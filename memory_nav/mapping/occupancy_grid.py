"""The read-outs of all submaps, merged into one grid that expands as needed."""

import math
from typing import TypeVar

import cv2
import numpy as np
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M

# Each cell holds two bytes: the probability that it is occupied, and the probability that it is unknown.
UNKNOWN_CELL = (0, 255)
OCCUPIED_THRESHOLD = 110
# A door that was only seen from the side is often mapped as occupied, but seldom above this.
WALL_THRESHOLD = 204
UNKNOWN_THRESHOLD = 128
_BLOCK_CELLS = 64  # the grid expands by whole blocks, so coarser grids stay aligned with it

Cells = TypeVar("Cells", np.ndarray, Tensor)


def get_free_mask(cells: Cells) -> Cells:
    """`cells`: (..., 2)."""
    return (cells[..., 0] < OCCUPIED_THRESHOLD) & (cells[..., 1] < UNKNOWN_THRESHOLD)


class OccupancyGridMap(Grid2D):
    """Points are (n, 2) in the map frame, margins are in meters, and a window is (row slice, column slice)."""

    def __init__(self) -> None:
        super().__init__(np.empty((0, 0, 2), np.uint8), np.zeros(2), CELL_SIZE_M)
        self._changed_bounds: list[np.ndarray] = []  # at most one bounding box
        self._pinned_points = np.empty((0, 2))

    def get_occupied_mask(self, window: tuple[slice, slice] = (slice(None), slice(None))) -> np.ndarray:
        return self.cells[window][..., 0] >= OCCUPIED_THRESHOLD

    def get_unknown_mask(self, window: tuple[slice, slice] = (slice(None), slice(None))) -> np.ndarray:
        return (self.cells[window][..., 1] >= UNKNOWN_THRESHOLD) & ~self.get_occupied_mask(window)

    def get_window(self, points: np.ndarray, margin: float) -> tuple[slice, slice]:
        rows, columns = self.to_indices(np.array([points.min(0) - margin, points.max(0) + margin]))
        return slice(rows[0], rows[1] + 1), slice(columns[0], columns[1] + 1)

    def get_points(self, window: tuple[slice, slice], mask: np.ndarray) -> np.ndarray:
        """The centers of the cells of `window` where `mask` is true."""
        rows, columns = np.nonzero(mask)
        return self.to_points(rows + window[0].start, columns + window[1].start)

    def expand_to_include(self, points: np.ndarray, margin: float = 0.0) -> None:
        block_size = _BLOCK_CELLS * CELL_SIZE_M
        if not self.cells.size:
            self.origin = np.floor(points[0] / block_size) * block_size
        extent = np.array(self.cells.shape[1::-1]) * CELL_SIZE_M
        before = np.ceil((self.origin - points.min(0) + margin) / block_size).clip(0).astype(int) * _BLOCK_CELLS
        after = np.ceil((points.max(0) + margin - self.origin - extent) / block_size).clip(0).astype(int) * _BLOCK_CELLS
        if before.any() or after.any():
            height, width = self.cells.shape[:2]
            cells = np.full((before[1] + height + after[1], before[0] + width + after[0], 2), UNKNOWN_CELL, np.uint8)
            cells[before[1] : before[1] + height, before[0] : before[0] + width] = self.cells
            self.cells = cells
            self.origin = self.origin - before * CELL_SIZE_M

    def clear(self) -> None:
        self.cells[:] = UNKNOWN_CELL
        if self.cells.size:
            self._changed_bounds = [self.origin + np.array([[0, 0], self.cells.shape[1::-1]]) * CELL_SIZE_M]

    def write_patch(self, patch: np.ndarray, corner: Pose, mask: np.ndarray | None = None) -> None:
        """Writes `patch` (rows, columns, 2) where `mask` is true. `corner` is the outer corner of its first cell."""
        height, width = patch.shape[:2]
        outline = corner.to_parent(np.array([[0, 0], [width, 0], [0, height], [width, height]]) * CELL_SIZE_M)
        self.expand_to_include(outline, CELL_SIZE_M)
        offset = (corner.xy - self.origin) / CELL_SIZE_M
        column, row = np.rint(offset).astype(int)
        if mask is None and corner.yaw == 0 and math.dist(offset, (column, row)) < 1e-3:
            self.cells[row : row + height, column : column + width] = patch
        else:
            self._resample(patch, corner, self.get_window(outline, 0), mask)
        self._record_change(outline)

    def set_pinned_points(self, points: np.ndarray) -> None:
        """Keeps `points` (n, 2) occupied regardless of later patches. Replaces the previously pinned points."""
        self._pinned_points = points
        if len(points):
            self.expand_to_include(points, CELL_SIZE_M)
            self._record_change(points)

    def _record_change(self, points: np.ndarray) -> None:
        if len(self._pinned_points):
            self.cells[self.to_indices(self._pinned_points)] = (255, 0)
        corners = np.concatenate([points, *self._changed_bounds])
        self._changed_bounds = [np.array([corners.min(0), corners.max(0)])]

    def _resample(self, patch: np.ndarray, corner: Pose, window: tuple[slice, slice], mask: np.ndarray | None) -> None:
        first_point = self.to_points(np.array(window[0].start), np.array(window[1].start))
        basis_points = first_point + CELL_SIZE_M * np.array([[0, 0], [1, 0], [0, 1]])
        origin, along_x, along_y = corner.to_local(basis_points) / CELL_SIZE_M - 0.5
        to_patch = np.column_stack([along_x - origin, along_y - origin, origin])
        target = self.cells[window]
        warped_patch, warped_mask = (
            cv2.warpAffine(layer, to_patch, target.shape[1::-1], flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
            for layer in (patch, np.ones(patch.shape[:2], np.uint8) if mask is None else mask.astype(np.uint8))
        )
        np.copyto(target, warped_patch, where=warped_mask[..., None] > 0)

    def pop_changed_bounds(self) -> np.ndarray | None:
        """The (min, max) corners (2, 2) of all changes since the last call."""
        return self._changed_bounds.pop() if self._changed_bounds else None
