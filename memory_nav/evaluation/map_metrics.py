"""Coverage and accuracy of an occupancy map, against ground truth."""

from collections.abc import Sequence

import cv2
import numpy as np

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents
from memory_nav.core.geometry import Pose
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, OccupancyGridMap, get_free_mask
from memory_nav.sim import raycast
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import make_primitive_table

_CHECK_RADIUS_M = 2.0
_FRAMES_PER_CHECK = 20
_NEIGHBOR_OFFSETS_M = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)]) * 0.05


def compute_exploration_timeout(area: float, max_speed: float) -> float:
    """Seconds, for an area in square meters and a speed in m/s."""
    return 120 + 4 * area / max_speed


def compute_mapped_fraction(grid: OccupancyGridMap, ground_truth: GroundTruthMap, start: Pose) -> float:
    """The fraction of the reachable floor that is free in `grid`. Its origin is `start`, so drift counts."""
    points = start.to_local(ground_truth.clearance.to_points(*np.nonzero(ground_truth.connected_mask)))
    max_corner = grid.origin + np.array(grid.cells.shape[1::-1]) * grid.resolution
    is_inside = ((points >= grid.origin) & (points < max_corner)).all(1)
    return float((is_inside & get_free_mask(grid.get_values(points))).mean())


class MapAccuracyCallback:
    """Every two seconds, checks the map near the robot, to a tolerance of one cell.

    `counts` holds four totals: occupied cells at a true obstacle, all occupied cells (for precision),
    visible surface points that are mapped, and all visible surface points (for recall).
    """

    def __init__(self, plan: FloorPlan, runner: EpisodeRunner) -> None:
        height = runner.navigator.robot.height
        self._obstacles = make_primitive_table(plan.get_hazards(height))
        occupancy = runner.ground_truth.occupancy
        self._dilated_occupancy = occupancy.with_cells(cv2.dilate(occupancy.cells, np.ones((5, 5), np.uint8)))
        self._frame_count = 0
        self.counts = np.zeros(4, int)

    def __call__(self, runner: EpisodeRunner) -> None:
        self._frame_count += 1
        if self._frame_count % _FRAMES_PER_CHECK:
            return
        base = runner.simulator.base
        pose = runner.navigator.map_to_odom.compose(base.odometry)
        grid = runner.navigator.neural_map.grid.occupancy
        window = grid.get_window(pose.xy[None], _CHECK_RADIUS_M)
        points = pose.to_local(grid.get_points(window, grid.get_occupied_mask(window)))
        is_true = self._dilated_occupancy.get_values(base.pose.to_parent(points[np.hypot(*points.T) < _CHECK_RADIUS_M]))
        camera_pose = Pose(runner.simulator.camera.mount.forward)
        tangents = compute_column_tangents(COLUMN_COUNT)
        depths = raycast.cast_rays(self._obstacles, *base.pose.compose(camera_pose), tangents)
        camera_points = np.stack([depths, -depths * tangents], 1)[depths < _CHECK_RADIUS_M]
        neighbors = pose.compose(camera_pose).to_parent(camera_points)[:, None] + _NEIGHBOR_OFFSETS_M
        is_mapped = (grid.get_values(neighbors)[..., 0] >= OCCUPIED_THRESHOLD).any(1)
        self.counts += np.array([np.count_nonzero(is_true), is_true.size, is_mapped.sum(), is_mapped.size])


def compute_map_accuracy(counts: Sequence[Sequence[int]]) -> dict[str, float]:
    """`counts` (episodes, 4) holds each episode's `MapAccuracyCallback.counts`."""
    true_count, occupied_count, mapped_count, surface_count = np.sum(counts, 0).tolist()
    precision = true_count / max(occupied_count, 1)
    recall = mapped_count / max(surface_count, 1)
    return {"precision": precision, "recall": recall, "f1": 2 * precision * recall / max(precision + recall, 1e-9)}
