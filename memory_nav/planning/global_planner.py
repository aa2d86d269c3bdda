"""The lowest-cost path over the costmap. Unknown space counts as passable."""

import cv2
import numpy as np

from memory_nav.core.astar import compute_cost_to_go, trace_path
from memory_nav.core.geometry import Pose, compute_arc_lengths
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.costmap import MIN_UNKNOWN_PROBABILITY, Costmap
from memory_nav.planning.local_planner import replan_path_start

# From a cost cell's center to those of its four map cells.
_MAP_CELL_OFFSETS_M = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]]) * CELL_SIZE_M / 2


class GlobalPlanner:
    """Plans for one goal. Poses and points are in the map frame; `path` is (n, 2), with points a map cell apart."""

    def __init__(self, costmap: Costmap, config: PlanningConfig = PlanningConfig()) -> None:
        self.path = np.empty((0, 2))
        self._costmap = costmap
        self._config = config.global_planner
        self._local_config = config.local_planner
        self._max_passable_cost = config.costmap.max_passable_cost
        self._is_path_blocked = False
        self._is_goal_known = False
        self._penalty_points: list[np.ndarray] = []

    def add_cost_penalty(self, point: np.ndarray) -> None:
        """Raises the cost around `point` in all later plans. Penalties accumulate."""
        self._penalty_points.append(point)
        self._is_path_blocked = False

    def prune_path(self, pose: Pose) -> None:
        """Drops the part of the path that is behind the robot."""
        if len(self.path):
            distances = np.hypot(*(self.path[: self._config.prune_point_count] - pose.xy).T)
            self.path = self.path[int(distances.argmin()) :]

    def plan(self, pose: Pose, goal: np.ndarray) -> None:
        costmap = self._costmap
        costmap.occupancy.expand_to_include(np.array([pose.xy, goal]), self._config.map_margin_m)
        costmap.refresh()
        if not len(self.path):
            self._is_goal_known = bool(costmap.unknown.get_values(goal) < MIN_UNKNOWN_PROBABILITY)
        grid = costmap.cost
        start, end = ((int(row), int(column)) for row, column in (grid.to_indices(pose.xy), grid.to_indices(goal)))
        costs = self._compute_costs()
        cells = trace_path(compute_cost_to_go(costs, end, start, 1.0)[1], start)
        if self._local_config.enabled:
            cells = replan_path_start(cells, costs, costmap.occupancy, self._local_config)
        self.path = self._smooth_path(grid.to_points(*cells.T), goal)
        excess_costs = np.maximum(grid.cells[tuple(cells.T)][3:-3] - self._config.blocked_cost, 0)
        self._is_path_blocked = excess_costs.sum() > self._config.min_blocked_excess_cost

    def _compute_costs(self) -> np.ndarray:
        config = self._config
        grid = self._costmap.cost
        unknown_cost = config.known_goal_unknown_cost if self._is_goal_known else config.unknown_cost
        costs = grid.cells + unknown_cost * self._costmap.unknown.cells
        # Each barrier that proves real makes a long detour preferable to trying another.
        costs[grid.cells > self._max_passable_cost] *= 1 + len(self._penalty_points) + self._is_goal_known
        if len(self.path) > 1:
            # Hysteresis: the start of the present path costs less, so that two equal routes do not alternate.
            ahead = self.path[compute_arc_lengths(self.path) < config.hysteresis_length_m]
            corridor = np.zeros(costs.shape, np.uint8)
            cv2.polylines(corridor, [grid.to_drawing_points(ahead)], False, 1, config.hysteresis_width_cells, shift=4)
            costs[corridor > 0] *= config.hysteresis_factor
            if self._is_path_blocked:
                # When every path is blocked, one barrier is observed from close range before the next is tried.
                points = grid.to_drawing_points(self.path)
                cv2.polylines(corridor, [points], False, 1, config.blocked_path_width_cells, shift=4)
                mask = corridor > 0
                costs[mask] = np.minimum(costs[mask], config.blocked_cost + config.blocked_path_factor * costs[mask])
        radius = round(config.penalty_radius_m / grid.resolution)
        for point in self._penalty_points:
            row, column = grid.to_indices(point)
            patch = costs[max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1]
            patch[:] = config.penalty_factor * patch + config.penalty_cost
        return costs

    def _smooth_path(self, cell_centers: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Moves each point to the map cells with the most clearance in its cost cell, then filters and resamples."""
        candidates = cell_centers[:, None] + _MAP_CELL_OFFSETS_M
        clearances = self._costmap.clearance.get_values(candidates)
        is_clearest = (clearances >= clearances.max(1, keepdims=True) - self._config.clearance_tolerance_m)[..., None]
        path = (candidates * is_clearest).sum(1) / is_clearest.sum(1)
        path[-1] = goal
        path[1:-1] = (path[:-2] + 2 * path[1:-1] + path[2:]) / 4
        lengths = compute_arc_lengths(path)
        sample_lengths = np.linspace(0, lengths[-1], int(lengths[-1] / CELL_SIZE_M) + 2)
        return np.column_stack([np.interp(sample_lengths, lengths, axis) for axis in path.T])
