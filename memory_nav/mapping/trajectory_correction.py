"""A correction of the robot's past trajectory. Whatever a frame wrote to the map moves with that frame's pose."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from memory_nav.core.geometry import Pose, compose_poses


class TrajectoryCorrection(NamedTuple):
    """Interpolates between frames. Frames before the first do not move; those after the last move with it."""

    frame_indices: np.ndarray  # (n,), ascending
    transforms: np.ndarray  # (n, 3): rigid, in the map frame

    @classmethod
    def from_poses(cls, frames: np.ndarray, old_poses: np.ndarray, new_poses: np.ndarray) -> TrajectoryCorrection:
        """From the robot's poses (n, 3) at the indices `frames`."""
        transforms = compose_poses(new_poses, np.array([Pose(*pose).inverse() for pose in old_poses.tolist()]))
        transforms[:, 2] = np.unwrap(transforms[:, 2])
        return cls(frames, transforms)

    def get_transform(self, frame_index: int) -> Pose:
        return Pose(*self._interpolate(np.array([frame_index]))[0].tolist())

    def transform_poses(self, poses: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Moves `poses` (n, 3), which were recorded at the indices `frames` (n,)."""
        return compose_poses(self._interpolate(frames), poses)

    def transform_points(self, points: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """`transform_poses`, for `points` (n, 2)."""
        return self.transform_poses(np.column_stack([points, np.zeros(len(points))]), frames)[:, :2]

    def _interpolate(self, frames: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(frames, self.frame_indices, axis, left=0.0) for axis in self.transforms.T])
