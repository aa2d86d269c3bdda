"""Selects one frontier after another, until no reachable one is left."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from memory_nav.core.geometry import Pose, compute_arc_lengths
from memory_nav.mapping.inverse_sensor_model import MAX_RANGE_M
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.costmap import MIN_UNKNOWN_PROBABILITY, Costmap
from memory_nav.planning.frontiers import FrontierSearch, FrontierSearchMode

_NEAR_POINT_COUNT = 3  # of a path; the robot may already be in a closed cell


class TargetProgress(NamedTuple):
    goal: Pose  # in the map frame
    is_active: bool  # false once the executor has ended
    recovery_count: int


class FrontierExplorer:
    """Each target is unknown floor, so driving at it points the camera at it. It is dropped once it is observed.

    Poses are in the map frame. `speed` is the robot's maximum, in m/s.
    """

    def __init__(self, costmap: Costmap, speed: float, start: Pose, config: PlanningConfig = PlanningConfig()) -> None:
        self._costmap = costmap
        self._speed = speed
        self._config = config.exploration
        self._max_free_cost = config.frontier_search.max_free_cost
        self._search = FrontierSearch(costmap, start, config)
        self._path = np.empty((0, 2))
        self._mode = FrontierSearchMode.OPEN_FLOOR
        self._penalties: dict[tuple[int, int], float] = defaultdict(float)  # seconds, by 1 m cell
        self._barrier_attempt_count = 0.0  # since the last gain in area
        self._local_failure_count = 0
        self._has_cleared_blacklist = False
        self._explored_area = self._elapsed_time = self._timeout = 0.0

    @property
    def is_stuck(self) -> bool:
        return self._local_failure_count >= self._config.stuck_failure_count

    def should_drop_target(self, progress: TargetProgress, pose: Pose, dt: float) -> bool:
        """Call it in each control cycle, `dt` seconds after the last."""
        config = self._config
        goal, is_active, recovery_count = progress
        self._elapsed_time += dt
        if self._local_failure_count and math.dist(pose.xy, self._search.failure_points[-1]) > config.failure_radius_m:
            self._local_failure_count = 0
        if self._costmap.unknown.get_values(goal.xy) < MIN_UNKNOWN_PROBABILITY:
            return True
        # After repeated failures in one location the robot may be enclosed, and the executor's recovery does best.
        if self._local_failure_count >= config.enclosed_failure_count and is_active:
            return False
        if not is_active or recovery_count >= config.max_recovery_count or self._elapsed_time > self._timeout:
            self._search.failure_points.append(pose.xy)
            self._local_failure_count += 1
            is_near = pose.distance_to(goal) < config.near_target_distance_m
            self._add_penalty(goal, config.blacklist_penalty_s if is_near else config.distant_failure_penalty_s)
            return True
        self._path = self._path[int(np.hypot(*(self._path - pose.xy).T).argmin()) :]
        if len(self._path) <= _NEAR_POINT_COUNT or not self._search.is_path_closed(
            self._path[_NEAR_POINT_COUNT:], self._mode
        ):
            return False
        self._add_penalty(goal, config.blocked_path_penalty_s + self._elapsed_time)
        return True

    def select_next_waypoints(self, pose: Pose) -> list[Pose]:
        """Waypoints that end at the next target; none if no frontier is left."""
        search = self._search
        self._costmap.occupancy.expand_to_include(pose.xy[None], MAX_RANGE_M + 1)
        self._costmap.refresh()
        if self._mode is FrontierSearchMode.UNCERTAIN_BARRIERS:
            attempt_fraction = self._elapsed_time / self._config.full_attempt_duration_s
            self._barrier_attempt_count += min(max(attempt_fraction, self._config.min_attempt_fraction), 1)
        if (waypoints := self._find_waypoints(pose)) or self._has_cleared_blacklist or self._local_failure_count:
            return waypoints
        # A target that failed early may be reachable now that it has been observed from other sides.
        has_failures = bool(search.blacklist or search.failure_points)
        search.blacklist.clear()
        search.failure_points.clear()
        self._has_cleared_blacklist = True
        return self._find_waypoints(pose) if has_failures else []

    def _find_waypoints(self, pose: Pose) -> list[Pose]:
        config = self._config
        searches = [(max_range, FrontierSearchMode.OPEN_FLOOR) for max_range in config.search_ranges_m]
        for max_range, mode in searches + [(math.inf, mode) for mode in FrontierSearchMode]:
            if mode is FrontierSearchMode.UNCERTAIN_BARRIERS and not self._has_barrier_attempts_left():
                continue
            if (path := self._search.plan_to_frontier(pose, max_range, mode)) is not None:
                self._path = path
                self._mode = mode
                self._elapsed_time = 0.0
                length = float(compute_arc_lengths(path)[-1])
                self._timeout = config.base_timeout_s + config.timeout_factor * length / self._speed
                return [Pose(*point) for point in path[:: -config.waypoint_stride][::-1].tolist()]
        return []

    def _has_barrier_attempts_left(self) -> bool:
        """A gain in explored area resets the count."""
        config = self._config
        costs = self._costmap.cost
        is_free = costs.cells < self._max_free_cost
        area = np.count_nonzero(is_free & (self._costmap.unknown.cells < MIN_UNKNOWN_PROBABILITY)) * costs.resolution**2
        if area > self._explored_area + config.min_area_gain_m2:
            self._explored_area = area
            self._barrier_attempt_count = 0.0
        return self._barrier_attempt_count < config.max_uncertain_barrier_attempts

    def _add_penalty(self, target: Pose, duration: float) -> None:
        cell = math.floor(target.x), math.floor(target.y)
        self._penalties[cell] += duration
        if self._penalties[cell] >= self._config.blacklist_penalty_s:
            self._search.blacklist.append(target.xy)
