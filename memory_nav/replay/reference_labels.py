"""Reference depths for each image column, from a laser scan or the driven path. The Navigator receives neither."""

import numpy as np

from memory_nav.bags.recording import ScanEvent
from memory_nav.core.camera import (
    COLUMN_COUNT,
    HALF_FOV_TANGENT,
    VIEW_HEIGHT,
    compute_column_tangents,
    make_frustum_points,
    project_to_column,
    row_to_slope,
)
from memory_nav.core.geometry import Pose

_NEAR_RANGE_M = 2.0
PATH_LENGTH_M = 2.0
_MAX_SCAN_AGE_S = 0.3
_INTERPOLATION_FRACTIONS = np.linspace(0, 1, 8, endpoint=False)[:, None, None]
_TRACK_WIDTH_FRACTION = 0.6  # of the robot's half width, to allow for error in range and odometry
_TANGENTS = compute_column_tangents(COLUMN_COUNT)
_SAMPLE_DEPTHS_M = np.arange(0.05, PATH_LENGTH_M, 0.05)
_ERROR_BINS_M = np.linspace(0, 2, 2001)


def compute_min_visible_depth(camera_height: float) -> float:
    """The forward distance to the floor at the bottom of the view, in meters."""
    return camera_height / float(row_to_slope(np.array(VIEW_HEIGHT)))


def compute_scan_depths(scan: ScanEvent | None, camera_pose: Pose, stamp: float) -> tuple[np.ndarray, np.ndarray]:
    """For each column: the free depth in meters or NaN, and whether a return ends it. `camera_pose` is in odom."""
    depths = np.full((2, COLUMN_COUNT), np.inf)
    if scan and abs(scan.stamp - stamp) <= _MAX_SCAN_AGE_S:
        points = camera_pose.to_local(scan.points)
        steps = np.roll(points, -1, 0) - points
        # Beams are sparser than columns, so points are interpolated between neighbors on one surface.
        is_continuous = np.hypot(*steps.T) < 0.05 + 0.06 * np.hypot(*points.T)
        dense_points = points + _INTERPOLATION_FRACTIONS * np.where(is_continuous[:, None], steps, 0)
        is_in_view = np.abs(dense_points[..., 1]) < dense_points[..., 0] * HALF_FOV_TANGENT
        forward, left = dense_points[is_in_view].T
        columns = project_to_column(-left / forward).astype(int).clip(0, COLUMN_COUNT - 1)
        np.minimum.at(depths, (scan.has_return[is_in_view.nonzero()[1]].astype(int), columns), forward)
    free_depths, return_depths = depths
    has_return = np.isfinite(return_depths)
    return np.where(has_return, return_depths, np.where(np.isfinite(free_depths), free_depths, np.nan)), has_return


def _is_on_track(points: np.ndarray, track: np.ndarray, half_width: float) -> np.ndarray:
    squared_distances = (points**2).sum(-1)[..., None] - 2 * points @ track.T + (track**2).sum(1)
    return squared_distances.min(-1) < (_TRACK_WIDTH_FRACTION * half_width) ** 2


def find_boundaries_on_path(depths: np.ndarray, track: np.ndarray, half_width: float) -> np.ndarray:
    """A mask of the columns whose boundary lies on traversed floor. `track` is (n, 2), in the camera frame."""
    return _is_on_track(np.column_stack([depths, -depths * _TANGENTS]), track, half_width)


def compute_traversed_depths(track: np.ndarray, half_width: float, min_depth: float) -> np.ndarray:
    """For each column: the depth in meters up to which, from `min_depth` on, it shows only traversed floor, or 0."""
    depths = _SAMPLE_DEPTHS_M[np.greater(_SAMPLE_DEPTHS_M, min_depth)]
    is_traversed = np.logical_and.accumulate(_is_on_track(make_frustum_points(depths), track, half_width))
    return (is_traversed * depths[:, None]).max(0)


def compute_fraction(count: float, total: float) -> float | None:
    return round(float(count / total), 4) if total else None


class RangeErrorAccumulator:
    """Compares depths predicted from images with those of a scan, counting image columns."""

    def __init__(self) -> None:
        self.frame_count = 0
        self._near_reference_count = self._near_predicted_count = 0
        self._false_negative_count = self._false_positive_count = 0
        self._error_histogram = np.zeros(len(_ERROR_BINS_M), int)

    def add(self, predicted: np.ndarray, reference: np.ndarray, has_return: np.ndarray) -> tuple[int, int]:
        """Takes (COLUMN_COUNT,) arrays. Returns the frame's false negative and false positive counts."""
        is_reference_near = has_return & (reference < _NEAR_RANGE_M)
        is_predicted_near = np.isfinite(reference) & (predicted < _NEAR_RANGE_M)
        false_negative_count = int((predicted > 1.25 * reference)[is_reference_near].sum())
        false_positive_count = int((predicted < 0.75 * reference)[is_predicted_near].sum())
        self.frame_count += bool(np.isfinite(reference).any())
        self._near_reference_count += int(is_reference_near.sum())
        self._near_predicted_count += int(is_predicted_near.sum())
        self._false_negative_count += false_negative_count
        self._false_positive_count += false_positive_count
        errors = np.abs(predicted - reference)[is_reference_near]
        np.add.at(self._error_histogram, np.searchsorted(_ERROR_BINS_M[:-1], errors), 1)
        return false_negative_count, false_positive_count

    def compute_metrics(self) -> dict[str, float | None]:
        median = _ERROR_BINS_M[np.searchsorted(self._error_histogram.cumsum(), self._near_reference_count / 2)]
        return {
            "frames": self.frame_count,
            "median_range_error": round(float(median), 3) if self._near_reference_count else None,
            "missed": compute_fraction(self._false_negative_count, self._near_reference_count),
            "false": compute_fraction(self._false_positive_count, self._near_predicted_count),
        }
