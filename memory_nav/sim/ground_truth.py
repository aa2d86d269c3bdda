"""Ground truth of a scene: clearance, geodesic distances, and start and goal sampling."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from memory_nav.core.astar import compute_cost_to_go, trace_path
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, compute_arc_lengths
from memory_nav.core.grid import Grid2D
from memory_nav.core.robot_profile import RobotProfile

START_CLEARANCE_M = 0.35
_PATH_CLEARANCE_M = 0.30


class GroundTruthMap:
    """Paths are planned on cells twice as large as those of `occupancy`. Units are meters in the world frame."""

    def __init__(self, occupancy: Grid2D, robot: RobotProfile) -> None:
        self.occupancy = occupancy
        resolution = occupancy.resolution
        free_mask = np.pad(occupancy.cells[1:-1, 1:-1] == 0, 1).astype(np.uint8)
        clearance = (cv2.distanceTransform(free_mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * resolution)[::2, ::2]
        self.clearance = Grid2D(clearance, occupancy.origin - resolution / 2, 2 * resolution)
        # Every gap at least as wide as the robot is traversable, so path lengths are lower bounds.
        self._cost = np.where(clearance >= robot.half_width, 1, np.inf).astype(np.float32)
        label_count, labels = cv2.connectedComponents((clearance >= _PATH_CLEARANCE_M).astype(np.uint8))
        largest_label = 1 + np.bincount(labels.ravel().astype(np.intp), minlength=2)[1:].argmax()
        self.connected_mask: np.ndarray = labels == largest_label
        # Clearance is measured to the centers of occupied cells, so half a cell is added.
        self._spawn_cells = np.argwhere(self.connected_mask & (clearance >= START_CLEARANCE_M + resolution / 2))
        if label_count < 2 or not len(self._spawn_cells):
            raise UserError(f"the floor plan has no position with {START_CLEARANCE_M} m of clearance")

    def sample_pose(self, rng: Generator) -> Pose:
        x, y = self.clearance.to_points(*self._spawn_cells[rng.integers(len(self._spawn_cells))])
        return Pose(float(x), float(y), rng.uniform(-math.pi, math.pi))

    def get_spaced_points(self, spacing: float) -> np.ndarray:
        """(n, 2): one valid start position from each square with side `spacing`."""
        squares = self._spawn_cells // round(spacing / self.clearance.resolution)
        return self.clearance.to_points(*self._spawn_cells[np.unique(squares, axis=0, return_index=True)[1]].T)

    def compute_distances(self, origin: Pose) -> Grid2D:
        """The geodesic distance from `origin` to every cell, to within 3%."""
        cost_to_go, _ = compute_cost_to_go(self._cost, self._to_cell(origin), (-1, -1), 0.0)
        return self.clearance.with_cells(cost_to_go * self.clearance.resolution)

    def sample_goal(self, rng: Generator, start: Pose, min_distance: float, max_distance: float) -> Pose | None:
        """A goal within the geodesic distance bounds, uniform over the available distances in 1 m bins."""
        distances = self.compute_distances(start).cells[tuple(self._spawn_cells.T)]
        candidates = np.flatnonzero((distances >= 1.03 * min_distance) & (distances <= max_distance))
        if not len(candidates):
            return None
        bins = distances[candidates].astype(int)
        weights = 1 / np.bincount(bins)[bins]
        x, y = self.clearance.to_points(*self._spawn_cells[rng.choice(candidates, p=weights / weights.sum())])
        return Pose(float(x), float(y))

    def sample_start_and_goal(self, rng: Generator, min_distance: float, max_distance: float) -> tuple[Pose, Pose]:
        for _ in range(20):
            start = self.sample_pose(rng)
            if goal := self.sample_goal(rng, start, min_distance, max_distance):
                return start, goal
        bounds = f"{min_distance:g} to {max_distance:g} m"
        raise UserError(f"the floor plan has no path of {bounds} with {_PATH_CLEARANCE_M} m of clearance")

    def plan_path(self, start: Pose, goal: Pose, cost: np.ndarray | None = None) -> np.ndarray:
        """Points (n, 2) of the lowest-cost path. `cost` has the shape of `clearance`."""
        start_cell = self._to_cell(start)
        _, successors = compute_cost_to_go(self._cost if cost is None else cost, self._to_cell(goal), start_cell, 1.0)
        return self.clearance.to_points(*trace_path(successors, start_cell).T)

    def compute_geodesic_distance(self, start: Pose, goal: Pose) -> float:
        """The length of the shortest path, after line-of-sight shortcutting removes the discretization error."""
        cost = self._cost.copy()
        row, column = self._to_cell(start)
        cost[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = 1  # the start may be close to a wall
        path = self.plan_path(start, goal, cost)
        corners = [0]
        for index in range(2, len(path)):
            line = np.linspace(path[corners[-1]], path[index], 3 * (index - corners[-1]))
            if np.isinf(cost[self.clearance.to_indices(line)]).any():
                corners.append(index - 1)
        return max(float(compute_arc_lengths(path[[*corners, -1]])[-1]), start.distance_to(goal))

    def _to_cell(self, pose: Pose) -> tuple[int, int]:
        row, column = self.clearance.to_indices(pose.xy)
        return int(row), int(column)
