"""Moves the start of a path away from cells that may be obstacles.

The far end of a drop-off resembles a rug, and often stays below the occupied threshold. It is seldom confidently floor.
"""

import cv2
import numpy as np

from memory_nav.core.astar import compute_cost_to_go, trace_path
from memory_nav.core.geometry import compute_arc_lengths
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.planning.config import LocalPlannerConfig


def compute_risk_costs(
    occupancy: OccupancyGridMap, window: tuple[slice, slice], config: LocalPlannerConfig
) -> np.ndarray:
    """For the cost cells (2 x 2 map cells) in `window`. Each probability level adds a cost that falls with distance."""
    rows, columns = (slice(2 * part.start, 2 * part.stop) for part in window)
    probabilities = occupancy.cells[rows, columns, 0] / 255
    probabilities[occupancy.get_unknown_mask((rows, columns))] += config.probability_levels[0]
    masks = [(probabilities < level).view(np.uint8) for level in config.probability_levels]
    distances = np.stack([cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5) for mask in masks])
    costs = config.risk_cost * ((1 - distances * occupancy.resolution / config.risk_radius_m).clip(0) ** 2).sum(0)
    return cv2.resize(costs, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def replan_path_start(
    path: np.ndarray, costs: np.ndarray, occupancy: OccupancyGridMap, config: LocalPlannerConfig
) -> np.ndarray:
    """`path` is (n, 2) indices into `costs`. It is kept beyond the horizon, where most floor is uncertain."""
    resolution = 2 * occupancy.resolution
    count = np.count_nonzero(compute_arc_lengths(path) * resolution <= config.horizon_m)
    margin = round(2 * config.risk_radius_m / resolution)
    corner = np.maximum(path[:count].min(0) - margin, 0)
    rows, columns = map(slice, corner, path[:count].max(0) + margin + 1)
    local_costs = costs[rows, columns] + compute_risk_costs(occupancy, (rows, columns), config)
    start, end = ((int(row), int(column)) for row, column in path[[0, int(count) - 1]] - corner)
    _, successors = compute_cost_to_go(local_costs, end, start, 1.0)
    return np.concatenate([trace_path(successors, start) + corner, path[count:]])
