"""Clearance and cost grids, updated where the map has changed."""

import cv2
import numpy as np

from memory_nav.core.grid import Grid2D
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.mapping.history_layer import INSPECTED, HistoryLayer
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.occupancy_grid import WALL_THRESHOLD, OccupancyGridMap
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.inflation import compute_inflation_costs

MIN_UNKNOWN_PROBABILITY = 0.5  # from which a cost cell counts as unknown


def _to_cost_window(window: tuple[slice, ...]) -> tuple[slice, ...]:
    return tuple(slice(part.start // 2, part.stop // 2) for part in window)


class Costmap:
    """No cost is infinite, so a false wall is observed again before a goal fails.

    All grids are in the map frame. `clearance` holds the meters to the nearest obstacle, for each map cell.
    `cost` and `unknown` (a probability) have cells of 2 x 2 map cells.
    """

    def __init__(
        self,
        occupancy: OccupancyGridMap,
        robot: RobotProfile,
        history: HistoryLayer | None = None,
        config: PlanningConfig = PlanningConfig(),
    ) -> None:
        self.occupancy = occupancy
        self.history = history or HistoryLayer(occupancy)
        self.min_clearance = robot.half_width + config.costmap.min_clearance_margin_m
        self._max_clearance = config.costmap.max_clearance_m
        self._config = config
        self._allocate_grids(0, 0, occupancy.origin)

    def refresh(self) -> None:
        occupancy = self.occupancy
        bounds = occupancy.pop_changed_bounds()
        row_count, column_count = occupancy.cells.shape[:2]
        if (row_count, column_count) != self.clearance.cells.shape:
            self._allocate_grids(row_count, column_count, self.history.flags.origin)
            bounds = occupancy.origin + np.array([[0, 0], [column_count, row_count]]) * CELL_SIZE_M
        if bounds is None:
            return
        # A change affects the costs within `radius`, and those depend on the cells within `radius` of them.
        radius = self._max_clearance
        outer = self._get_aligned_window(bounds, 2 * radius + 2 * CELL_SIZE_M)
        inner = self._get_aligned_window(bounds, radius)
        is_inspected = self.history.flags.cells[_to_cost_window(outer)] & INSPECTED
        max_cost = self._config.costmap.max_unconfirmed_cost
        clearance, costs = self._inflate(occupancy.get_occupied_mask(outer), is_inspected)
        _, wall_costs = self._inflate(occupancy.cells[outer][..., 0] > WALL_THRESHOLD, is_inspected)
        costs = np.where(is_inspected, costs, np.maximum(np.minimum(costs, max_cost), wall_costs))
        unknown = cv2.resize(occupancy.cells[outer], costs.shape[::-1], interpolation=cv2.INTER_AREA)[..., 1]
        crop = tuple(slice(i.start - o.start, i.stop - o.start) for i, o in zip(inner, outer, strict=True))
        self.clearance.cells[inner] = clearance[crop]
        self.cost.cells[_to_cost_window(inner)] = costs[_to_cost_window(crop)]
        self.unknown.cells[_to_cost_window(inner)] = unknown[_to_cost_window(crop)] / np.float32(255)

    def _inflate(self, is_obstacle: np.ndarray, is_inspected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The clearance of each map cell, and the cost of each cost cell."""
        distances = cv2.distanceTransform((~is_obstacle).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        clearance = np.minimum(distances * CELL_SIZE_M, self._max_clearance)
        limits = self.min_clearance, self._max_clearance
        return clearance, compute_inflation_costs(clearance, is_inspected, limits, self._config.inflation_layer)

    def _allocate_grids(self, row_count: int, column_count: int, cost_origin: np.ndarray) -> None:
        self.clearance = self.occupancy.with_cells(np.empty((row_count, column_count), np.float32))
        cost_cells = np.empty((row_count // 2, column_count // 2), np.float32)
        self.cost = Grid2D(cost_cells, cost_origin, 2 * CELL_SIZE_M)
        self.unknown = self.cost.with_cells(np.empty_like(cost_cells))

    def _get_aligned_window(self, bounds: np.ndarray, margin: float) -> tuple[slice, slice]:
        """A window of map cells that splits no cost cell."""
        window = self.occupancy.get_window(bounds, margin)
        rows, columns = (slice(part.start // 2 * 2, (part.stop + 1) // 2 * 2) for part in window)
        return rows, columns
