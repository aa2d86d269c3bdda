"""A 2-D array with a metric origin and resolution."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass
class Grid2D:
    """`cells[row, column]`: rows run along +y and columns along +x, from the corner `origin`. In meters."""

    cells: np.ndarray
    origin: np.ndarray
    resolution: float

    def to_indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns) of points (..., 2), clamped to the grid."""
        indices = np.maximum(np.floor((points - self.origin) / self.resolution).astype(np.int64), 0)
        row_count, column_count = self.cells.shape[:2]
        return np.minimum(indices[..., 1], row_count - 1), np.minimum(indices[..., 0], column_count - 1)

    def get_values(self, points: np.ndarray) -> np.ndarray:
        return self.cells[self.to_indices(points)]

    def to_points(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The cell centers, (..., 2)."""
        return (np.stack([columns, rows], -1) + 0.5) * self.resolution + self.origin

    def with_cells(self, cells: np.ndarray) -> Grid2D:
        return Grid2D(cells, self.origin, self.resolution)

    def to_drawing_points(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) in the fixed-point pixel coordinates of OpenCV's drawing functions with `shift=4`."""
        return np.round(((points - self.origin) / self.resolution - 0.5) * 16).astype(np.int32)
