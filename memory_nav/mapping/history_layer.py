"""Flags for the cells that the robot has seen well: from close range, or as a confident wall."""

import math

import cv2
import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.mapping.config import MappingConfig
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M, MAX_RANGE_M
from memory_nav.mapping.occupancy_grid import WALL_THRESHOLD, OccupancyGridMap
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection

INSPECTED = 1  # memory files store this bit, and may hold the unused 2, 4 and 8
_DISC = np.argwhere(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11)))[:, ::-1]


class HistoryLayer:
    """Its cells are twice the size of the occupancy grid's. All points are (n, 2), in the map frame."""

    def __init__(self, occupancy: OccupancyGridMap, config: MappingConfig = MappingConfig()) -> None:
        self._occupancy = occupancy
        self._radius = config.inspection_radius_m
        self._flags = Grid2D(np.empty((0, 0), np.uint8), occupancy.origin, 2 * CELL_SIZE_M)

    @property
    def flags(self) -> Grid2D:
        """Expanded to the extent of the occupancy grid."""
        old_flags = self._flags
        shape = tuple(side // 2 for side in self._occupancy.cells.shape[:2])
        if old_flags.cells.shape != shape or math.dist(old_flags.origin, self._occupancy.origin) > CELL_SIZE_M:
            self._flags = Grid2D(np.zeros(shape, np.uint8), self._occupancy.origin, old_flags.resolution)
            indices = np.nonzero(old_flags.cells)
            self._flags.cells[self._flags.to_indices(old_flags.to_points(*indices))] = old_flags.cells[indices]
        return self._flags

    def mark_inspected(self, pose: Pose) -> None:
        """Flags a disc just ahead of `pose`, and the walls in range, which a later and poorer view may blur."""
        points = pose.compose(Pose(self._radius)).xy + (_DISC * self._radius / 5 - self._radius)
        flags = self.flags
        window = self._occupancy.get_window(pose.xy[None], MAX_RANGE_M)
        wall_points = self._occupancy.get_points(window, self._occupancy.cells[window][..., 0] > WALL_THRESHOLD)
        flags.cells[flags.to_indices(np.concatenate([points, wall_points]))] |= INSPECTED

    def apply_correction(
        self, correction: TrajectoryCorrection, keyframe_points: np.ndarray, frame_indices: np.ndarray
    ) -> None:
        """Moves each flag as its nearest keyframe moves. `keyframe_points` are from before the correction."""
        old_flags = self.flags
        points = old_flags.to_points(*(indices := np.nonzero(old_flags.cells)))
        # A balanced tree recurses without end on equal coordinates if denormals are flushed, as they are in training.
        nearest = cKDTree(keyframe_points, balanced_tree=False).query(points)[1]
        new_points = correction.transform_points(points, frame_indices[nearest])
        self._flags = old_flags.with_cells(np.zeros_like(old_flags.cells))
        self._flags.cells[old_flags.to_indices(new_points)] = old_flags.cells[indices]

    def make_snapshot(self) -> dict[str, Tensor]:
        return {"cells": torch.tensor(self._flags.cells), "origin": torch.tensor(self._flags.origin)}

    def restore_snapshot(self, tensors: dict[str, Tensor]) -> None:
        self._flags = Grid2D(tensors["cells"].numpy().copy(), tensors["origin"].numpy().copy(), 2 * CELL_SIZE_M)
