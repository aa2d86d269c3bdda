"""The search for the nearest frontier: unknown floor that the robot can reach."""

from enum import Enum, auto

import cv2
import numpy as np

from memory_nav.core.astar import compute_cost_to_go, trace_path
from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.mapping.occupancy_grid import WALL_THRESHOLD
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.costmap import MIN_UNKNOWN_PROBABILITY, Costmap


class FrontierSearchMode(Enum):
    """What the path to a frontier may cross."""

    OPEN_FLOOR = auto()
    UNCERTAIN_BARRIERS = auto()


class FrontierSearch:
    """Poses and points are in the map frame."""

    def __init__(self, costmap: Costmap, start: Pose, config: PlanningConfig) -> None:
        self.blacklist: list[np.ndarray] = []  # no target is chosen near these points
        self.failure_points: list[np.ndarray] = []  # no barrier is crossed near these
        self._costmap = costmap
        self._start = start.xy
        self._config = config.frontier_search
        self._max_passable_cost = config.costmap.max_passable_cost

    def plan_to_frontier(self, pose: Pose, max_range: float, mode: FrontierSearchMode) -> np.ndarray | None:
        """The lowest-cost path (n, 2), if one costs less than `max_range` meters of open floor."""
        config = self._config
        resolution = self._costmap.cost.resolution
        window, grid = self._crop_costs(pose.xy[None], min(max_range, 1e4))
        is_unknown = self._costmap.unknown.cells[window] >= MIN_UNKNOWN_PROBABILITY
        is_open = grid.cells < config.max_open_cost
        is_known_open = is_open & ~is_unknown
        is_under_robot = _draw_discs(grid, [pose.xy], config.robot_radius_m)
        is_near_failure = _draw_discs(grid, self.failure_points, config.blacklist_radius_m)
        is_closed = self._find_closed_cells(window, mode)
        is_closed |= (grid.cells > self._max_passable_cost) & is_near_failure
        row, column = map(int, grid.to_indices(pose.xy))
        if mode is FrontierSearchMode.OPEN_FLOOR:
            is_floor = is_known_open
            is_frontier = is_unknown
        else:  # only a room is worth a try
            is_floor = ~is_closed & ~is_unknown
            is_frontier = _dilate(_erode(is_unknown, config.min_room_size_cells), config.min_room_size_cells)
        # The search stays near observed floor, or one gap in a wall would lead it all around the outside.
        is_closed |= is_unknown & ~_dilate(is_floor | is_under_robot, config.search_margin_cells)
        cell_costs = np.where(is_closed & ~is_under_robot, np.float32(np.inf), grid.cells)
        if mode is not FrontierSearchMode.OPEN_FLOOR:
            # Attempts are few, so the least certain barrier comes before the nearest.
            cell_costs[is_known_open] *= config.open_cost_factor
        path_costs, successors = compute_cost_to_go(cell_costs, (row, column), (-1, -1), 0.0)
        is_target = _erode(is_frontier, config.min_frontier_size_cells) & is_open
        is_target &= path_costs * resolution < max_range
        is_target &= ~_draw_discs(grid, [pose.xy], config.min_target_distance_m)
        is_target &= ~_draw_discs(grid, self.blacklist, config.blacklist_radius_m)
        is_target &= self._find_cells_near_walls(window) | _draw_discs(grid, [self._start], config.max_wall_distance_m)
        if not is_target.any():
            return None
        if mode is not FrontierSearchMode.OPEN_FLOOR:
            # Beyond the floor observed so far, what lies behind a barrier is most often the outside.
            is_inside = _fill_convex_hull(is_known_open & np.isfinite(path_costs))
            path_costs[~is_inside] += config.outside_hull_cost_m / resolution
        x, y = pose.to_local(grid.to_points(*np.nonzero(is_target))).T
        target_costs = path_costs[is_target] * resolution + config.turn_cost_m_per_rad * np.abs(np.arctan2(y, x))
        row, column = map(int, np.argwhere(is_target)[target_costs.argmin()])
        return grid.to_points(*trace_path(successors, (row, column))[::-1].T)

    def is_path_closed(self, path: np.ndarray, mode: FrontierSearchMode) -> bool:
        """Whether `path` (n, 2) now crosses what `mode` may not."""
        window, grid = self._crop_costs(path, self._config.wall_margin_cells * self._costmap.cost.resolution)
        return bool(self._find_closed_cells(window, mode)[grid.to_indices(path)].any())

    def _crop_costs(self, points: np.ndarray, margin: float) -> tuple[tuple[slice, slice], Grid2D]:
        """The window of the cost grid that reaches `margin` meters beyond `points` (n, 2), and its cells."""
        costs = self._costmap.cost
        (top, bottom), (left, right) = costs.to_indices(np.array([points.min(0) - margin, points.max(0) + margin]))
        window = slice(top, bottom + 1), slice(left, right + 1)
        origin = costs.origin + np.array([left, top]) * costs.resolution
        return window, Grid2D(costs.cells[window], origin, costs.resolution)

    def _find_closed_cells(self, window: tuple[slice, slice], mode: FrontierSearchMode) -> np.ndarray:
        config = self._config
        costs = self._costmap.cost.cells[window]
        if mode is FrontierSearchMode.OPEN_FLOOR:
            return costs > config.max_free_cost
        # A distant pale wall is a wide band of low probability that may hide a door.
        is_beside_wall = _dilate(self._get_wall_mask(window), config.wall_margin_cells, cv2.MORPH_RECT)
        return (costs > config.max_narrow_cost) & is_beside_wall

    def _find_cells_near_walls(self, window: tuple[slice, slice]) -> np.ndarray:
        """Open ground has no end, so without this limit one open front door would lead the robot away forever."""
        margin = round(self._config.max_wall_distance_m / self._costmap.cost.resolution)
        padded_window = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in window)
        walls = self._get_wall_mask(padded_window).astype(np.float32)
        counts = cv2.boxFilter(walls, -1, (2 * margin + 1,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
        crop = tuple(slice(i.start - o.start, i.stop - o.start) for i, o in zip(window, padded_window, strict=True))
        return counts[crop] >= self._config.min_wall_cell_count

    def _get_wall_mask(self, window: tuple[slice, ...]) -> np.ndarray:
        """For each cost cell in `window`, whether its first map cell is confidently occupied."""
        return self._costmap.occupancy.cells[::2, ::2, 0][window] > WALL_THRESHOLD


def _draw_discs(grid: Grid2D, centers: list[np.ndarray], radius: float) -> np.ndarray:
    mask = np.zeros(grid.cells.shape, np.uint8)
    for center in centers:
        cv2.circle(mask, grid.to_drawing_points(center).tolist(), round(16 * radius / grid.resolution), 1, -1, shift=4)
    return mask > 0


def _dilate(mask: np.ndarray, size: int, shape: int = cv2.MORPH_ELLIPSE) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(shape, (size, size))) > 0


def _erode(mask: np.ndarray, size: int) -> np.ndarray:
    return ~_dilate(~mask, size)


def _fill_convex_hull(mask: np.ndarray) -> np.ndarray:
    filled = np.zeros(mask.shape, np.uint8)
    if mask.any():
        cv2.fillConvexPoly(filled, cv2.convexHull(np.argwhere(mask)[:, ::-1].astype(np.int32)), 1)
    return filled > 0
