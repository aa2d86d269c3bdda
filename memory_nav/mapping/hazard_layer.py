"""Obstacles that the robot found by contact. The camera missed them, so no image may clear them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.neural_grid import NeuralGrid
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection


class HazardMark(NamedTuple):
    """A line segment through `pose` and perpendicular to its heading, in the map frame."""

    pose: Pose
    half_length: float  # meters
    frame_index: int = 0  # of the frame with which a loop closure moves it; 0 for an earlier run

    def sample_points(self) -> np.ndarray:
        offsets = np.linspace(-self.half_length, self.half_length, int(4 * self.half_length / CELL_SIZE_M) + 2)
        return self.pose.to_parent(np.outer(offsets, (0, 1)))


def locate_contact(base_pose: Pose, outline: np.ndarray, bearing: float) -> Pose:
    """A pose just outside `outline` (n, 2) at `bearing` radians, facing outward, so that the robot can still leave."""
    extent = float((outline @ (np.cos(bearing), np.sin(bearing))).max())
    return base_pose.compose(Pose(yaw=bearing)).compose(Pose(extent + 0.8 * CELL_SIZE_M))


class HazardLayer:
    def __init__(self, grid: NeuralGrid) -> None:
        self.marks: tuple[HazardMark, ...] = ()
        self._grid = grid

    def add_mark(self, pose: Pose, half_length: float) -> None:
        self.marks += (HazardMark(pose, half_length, self._grid.frame_count),)
        self._grid.occupancy.set_pinned_points(self._sample_points())

    def remove_marks_near(self, point: np.ndarray, radius: float) -> None:
        marks = [mark for mark in self.marks if np.hypot(*(mark.sample_points() - point).T).min() > radius]
        if len(marks) < len(self.marks):
            self._replace_marks(marks)

    def apply_correction(self, correction: TrajectoryCorrection) -> None:
        poses = [correction.get_transform(mark.frame_index).compose(mark.pose) for mark in self.marks]
        if poses:
            self._replace_marks([mark._replace(pose=pose) for mark, pose in zip(self.marks, poses, strict=True)])

    def make_snapshot(self) -> dict[str, Tensor]:
        rows = [[*mark.pose, mark.half_length] for mark in self.marks]
        return {"marks": torch.tensor(rows, dtype=torch.float64)} if rows else {}

    def restore_snapshot(self, tensors: dict[str, Tensor]) -> None:
        rows = tensors["marks"].tolist() if tensors else []
        if rows or self.marks:
            self._replace_marks([HazardMark(Pose(*pose), length) for *pose, length in rows])

    def _replace_marks(self, marks: list[HazardMark]) -> None:
        self.marks = tuple(marks)
        self._grid.occupancy.set_pinned_points(self._sample_points())
        self._grid.rebuild_occupancy()

    def _sample_points(self) -> np.ndarray:
        return np.concatenate([np.empty((0, 2)), *(mark.sample_points() for mark in self.marks)])
