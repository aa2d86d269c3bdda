"""The recovery behavior for a controller that makes no progress, and the poses that it may back up over."""

import math
from collections import deque
from itertools import product

import numpy as np

from memory_nav.control.config import ControlConfig, PoseHistoryConfig
from memory_nav.control.controller import ControlRequest
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.grid import Grid2D
from memory_nav.mapping.occupancy_grid import UNKNOWN_THRESHOLD, OccupancyGridMap


class PoseHistory:
    """The last two meters driven, in the map frame."""

    def __init__(self, occupancy: OccupancyGridMap, sweep_radius: float, config: PoseHistoryConfig) -> None:
        self.poses: deque[Pose] = deque(maxlen=config.pose_count)
        self._occupancy = occupancy
        self._spacing = config.spacing_m
        self._rear_offset = Pose(-sweep_radius - config.rear_margin_m)

    def add_pose(self, pose: Pose, is_reversing: bool) -> None:
        """Reversing towards unknown cells adds no pose, or each step back would permit the next."""
        if not self.poses or (
            self.poses[-1].distance_to(pose) > self._spacing and not (is_reversing and self._is_unknown_behind(pose))
        ):
            self.poses.append(pose)

    def apply_transform(self, occupancy: OccupancyGridMap, transform: Pose) -> None:
        """Moves every pose by `transform`, into the frame of `occupancy`."""
        self._occupancy = occupancy
        self.poses = deque(map(transform.compose, self.poses), self.poses.maxlen)

    def _is_unknown_behind(self, pose: Pose) -> bool:
        points = pose.compose(self._rear_offset).xy[None]
        self._occupancy.expand_to_include(points, self._occupancy.resolution)
        return bool(self._occupancy.get_values(points)[0, 1] >= UNKNOWN_THRESHOLD)


class BackUpRecovery:
    """A short straight or curved motion to more clearance, backward only over recent poses. Times are in seconds."""

    def __init__(self, request: ControlRequest, clearance: Grid2D, control_config: ControlConfig) -> None:
        self.remaining_time = 0.0
        self._velocity = STOP
        config = control_config.recovery
        margin = control_config.collision_monitor.margin_m + config.extra_margin_m
        track = np.array(request.recent_poses)[:, :2]
        speeds = -config.speed_m_s, config.speed_m_s
        turn_rates = 0.0, -config.turn_rate_rad_s, config.turn_rate_rad_s
        best_score = -math.inf
        for speed, turn_rate, duration in product(speeds, turn_rates, config.durations_s):
            velocity = Velocity(speed, turn_rate)
            end = request.pose.integrate_velocity(velocity, duration).xy
            is_known = speed > 0 or np.hypot(*(track - end).T).min() < config.max_track_distance_m
            score = min(float(clearance.get_values(end)), config.max_clearance_m)
            score += config.duration_weight * duration
            score -= config.turn_rate_weight * abs(turn_rate)
            score -= config.speed_weight * speed
            if (
                is_known
                and score > best_score
                and request.collision_checker.is_collision_free(velocity, duration, margin)
            ):
                best_score = score
                self._velocity = velocity
                self.remaining_time = duration

    def step(self, dt: float) -> Velocity:
        self.remaining_time -= dt
        return self._velocity
