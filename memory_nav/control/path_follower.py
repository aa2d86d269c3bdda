"""The default controller: lookahead steering along the path, with sampled detours."""

import math
from itertools import product

import numpy as np

from memory_nav.control.config import PathFollowerConfig
from memory_nav.control.controller import ControlOutput, ControlRequest
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.core.geometry import STOP, Pose, Velocity, compute_arc_lengths
from memory_nav.core.grid import Grid2D
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.status import State, Status
from memory_nav.perception.pipeline import FloorObservation
from memory_nav.planning.costmap import Costmap


class PathFollower:
    requires_path = True

    def __init__(self, robot: RobotProfile, config: PathFollowerConfig = PathFollowerConfig()) -> None:
        self._robot = robot
        self._config = config
        self._detours = [
            Velocity(speed, turn_rate)
            for speed, turn_rate in product(config.detour_speeds_m_s, config.detour_turn_rates_rad_s)
            if speed or abs(turn_rate) > config.min_detour_spin_rate_rad_s
        ]

    def update(self, observation: FloorObservation) -> None:
        """It reads only the map."""

    def reset(self) -> None:
        """It has no state."""

    def render_attention(self) -> None:
        return None

    def compute_velocity_command(self, request: ControlRequest) -> ControlOutput:
        bearing, is_unknown_ahead = request.look_around.find_unknown_bearing(request.pose, request.path)
        if bearing is not None and (turn := self.compute_safe_turn(bearing, request.collision_checker)):
            return ControlOutput(turn, Status(State.LOOKING))
        if (barrier := self.find_barrier(request.path, request.costmap)) is not None:
            # Face it from where the camera sees its floor boundary: a false wall is cleared in a few frames.
            turn = self._compute_turn(request.pose.bearing_to(barrier))
            status = Status(State.LOOKING, "the way ahead looks closed")
            return ControlOutput(turn if abs(turn.angular) > self._config.min_barrier_turn_rate_rad_s else STOP, status)
        return ControlOutput(self._follow_path(request, is_unknown_ahead or bearing is not None))

    def compute_safe_turn(self, bearing: float, collision_checker: FootprintCollisionChecker) -> Velocity | None:
        """A turn in place towards `bearing` (radians), or None if the footprint would collide."""
        turn = self._compute_turn(bearing)
        return turn if self._is_safe(turn, collision_checker) else None

    def find_barrier(self, path: np.ndarray, costmap: Costmap) -> np.ndarray | None:
        """The first point just ahead on `path` (n, 2) that the robot cannot pass."""
        config = self._config
        ahead = path[: config.barrier_point_count]
        clearance = costmap.clearance.get_values(ahead)
        is_closed = clearance < min(self._robot.half_width, float(clearance[0]) - config.min_barrier_clearance_loss_m)
        return ahead[is_closed.argmax()] if is_closed.any() else None

    def _is_safe(self, velocity: Velocity, checker: FootprintCollisionChecker) -> bool:
        return checker.is_collision_free(velocity, self._config.collision_horizon_s, self._config.collision_margin_m)

    def _compute_turn(self, bearing: float) -> Velocity:
        max_rate = min(self._config.max_turn_rate_rad_s, self._robot.limits.turn_rate)
        return Velocity(0.0, min(max(self._config.turn_gain_per_s * bearing, -max_rate), max_rate))

    def _follow_path(self, request: ControlRequest, is_slow: bool) -> Velocity:
        config = self._config
        pose = request.pose
        target = request.path[self._find_lookahead_index(pose, request.path, request.costmap.clearance)]
        bearing = pose.bearing_to(target)
        speed_factor = max(0.0, 1 - (bearing / config.turn_in_place_bearing_rad) ** 2)
        desired = Velocity(self._compute_speed(request, is_slow) * speed_factor, self._compute_turn(bearing).angular)
        if self._is_safe(desired, request.collision_checker):
            return desired

        def compute_cost(velocity: Velocity) -> float:
            end = pose.integrate_velocity(velocity, config.collision_horizon_s)
            return math.dist(end.xy, target) + config.detour_heading_cost_m_per_rad * abs(end.bearing_to(target))

        for detour in sorted(self._detours, key=compute_cost):
            if compute_cost(detour) < compute_cost(STOP) and self._is_safe(detour, request.collision_checker):
                return detour
        return STOP

    def _compute_speed(self, request: ControlRequest, is_slow: bool) -> float:
        config = self._config
        path = request.path
        remaining = math.dist(request.pose.xy, path[0]) + compute_arc_lengths(path[: config.approach_point_count])[-1]
        clearance = float(request.costmap.clearance.get_values(path[: config.clearance_point_count]).min())
        return min(
            self._robot.limits.speed * (config.unknown_speed_factor if is_slow else 1.0),
            config.min_approach_speed_m_s + remaining,
            config.narrow_speed_m_s + config.clearance_gain_per_s * max(0.0, clearance - config.narrow_clearance_m),
        )

    def _find_lookahead_index(self, pose: Pose, path: np.ndarray, clearance: Grid2D) -> int:
        """The farthest point to which a straight line passes no closer to an obstacle than the path does."""
        config = self._config
        ahead = path[: config.max_lookahead_index + 1]
        lines = pose.xy + np.linspace(0.2, 1, 9)[:, None, None] * (ahead - pose.xy)
        max_required = min(config.max_required_clearance_m, float(clearance.get_values(pose.xy)))
        required = np.minimum(np.minimum.accumulate(clearance.get_values(ahead)), max_required)
        is_too_close = clearance.get_values(lines).min(0) < required - config.clearance_tolerance_m
        is_too_close[: config.min_lookahead_index + 1] = False
        return (int(is_too_close.argmax()) - 1) % len(ahead)
