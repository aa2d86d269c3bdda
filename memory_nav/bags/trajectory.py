"""The odometry track of a recording. Its future part is only for scoring the navigator and generating goals."""

import numpy as np

from memory_nav.core.geometry import Pose, compute_arc_lengths, normalize_angle
from memory_nav.core.sensor_data import is_odometry_jump

_POINT_SPACING_M = 0.05


class Trajectory:
    """`stamps` (n,) are seconds, and `poses` (n, 3) are in the odom frame. Distances are meters of arc length."""

    def __init__(self, stamps: np.ndarray, poses: np.ndarray) -> None:
        is_finite = np.isfinite(poses).all(1)
        is_increasing = np.diff(np.maximum.accumulate(stamps[is_finite]), prepend=-np.inf) > 0
        self.stamps = stamps[is_finite][is_increasing]
        self._poses = poses[is_finite][is_increasing]
        step_lengths = np.diff(compute_arc_lengths(self._poses[:, :2]))
        yaw_changes = normalize_angle(np.diff(self._poses[:, 2]))
        self._jump_indices = 1 + np.flatnonzero(is_odometry_jump(step_lengths, yaw_changes, np.diff(self.stamps)))
        step_lengths[self._jump_indices - 1] = 0
        self._arc_lengths = np.concatenate([[0.0], step_lengths.cumsum()])
        self._poses[:, 2] = np.unwrap(self._poses[:, 2])

    @property
    def length(self) -> float:
        return float(self._arc_lengths[-1])

    @property
    def jump_times(self) -> list[float]:
        """The stamps of odometry discontinuities."""
        return self.stamps[self._jump_indices].tolist()

    def interpolate_poses(self, stamps: np.ndarray) -> np.ndarray:
        """(n, 3), with unwrapped yaw. It is efficient for `stamps` (n,) within a short interval."""
        first, last = np.searchsorted(self.stamps, [stamps.min(), stamps.max()])
        window = slice(max(first - 1, 0), last + 1)
        return np.column_stack([np.interp(stamps, self.stamps[window], axis) for axis in self._poses[window].T])

    def interpolate_pose(self, stamp: float) -> Pose:
        return Pose(*self.interpolate_poses(np.array([stamp]))[0].tolist())

    def get_points_ahead(self, stamp: float, distance: float) -> np.ndarray:
        """Points (n, 2), 5 cm apart, up to `distance` after `stamp`. They end early at a jump or at the bag's end."""
        index = self._find_index(stamp)
        return self._resample_points(index, index, distance)

    def get_points_around(self, stamp: float, distance: float) -> np.ndarray:
        """As `get_points_ahead`, both before and after `stamp`."""
        index = self._find_index(stamp)
        start = int(np.searchsorted(self._arc_lengths, self._arc_lengths[index] - distance))
        return self._resample_points(max([start, *self._jump_indices[self._jump_indices <= index]]), index, distance)

    def _find_index(self, stamp: float) -> int:
        return max(int(np.searchsorted(self.stamps, stamp, "right")) - 1, 0)

    def _resample_points(self, start: int, index: int, distance: float) -> np.ndarray:
        """From pose `start` to `distance` beyond pose `index`, or to the next jump."""
        end = np.searchsorted(self._arc_lengths, self._arc_lengths[index] + distance) + 1
        window = slice(start, min([end, *self._jump_indices[self._jump_indices > index]]))
        arc_lengths = self._arc_lengths[window]
        samples = np.arange(arc_lengths[0], arc_lengths[-1] + 1e-9, _POINT_SPACING_M)
        return np.column_stack([np.interp(samples, arc_lengths, axis) for axis in self._poses[window, :2].T])
