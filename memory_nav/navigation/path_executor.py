"""Executes one goal: replans, follows, recovers and finishes."""

import math
from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

import numpy as np

from memory_nav.control.controller import Controller, ControlOutput, ControlRequest
from memory_nav.control.goal_checker import GoalChecker
from memory_nav.control.learned_controller import FRAMES_PER_ACTION
from memory_nav.control.path_follower import PathFollower
from memory_nav.control.progress_checker import NO_NEW_CELL_REASON, ProgressChecker
from memory_nav.control.recovery import BackUpRecovery
from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.status import State, Status
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.planning.costmap import MIN_UNKNOWN_PROBABILITY, Costmap
from memory_nav.planning.global_planner import GlobalPlanner

STUCK_REASON = "stuck: no safe move helps"
# The points of a disc of radius 5, nearest first.
_DISC = np.array(
    sorted(((x, y) for x in range(-5, 6) for y in range(-5, 6) if math.hypot(x, y) <= 5), key=lambda p: math.hypot(*p))
)


class WaypointGoal(NamedTuple):
    waypoints: list[Pose]  # in the map frame; the last is the goal
    frame_index: int  # of the camera frame with which a loop closure moves the goal
    face_goal: bool = False


def _fail(reason: str) -> ControlOutput:
    return ControlOutput(STOP, Status(State.FAILED, reason))


class Executor(ABC):
    """Its clock runs only while it is stepped, so waiting for a sensor never counts as a lack of progress."""

    def __init__(
        self, goal: WaypointGoal, controller: Controller, costmap: Costmap, robot: RobotProfile, config: NavigatorConfig
    ) -> None:
        self.goal = goal.waypoints[-1]
        self.status = Status(State.DRIVING)
        self.recovery_count = 0
        self._waypoints = deque(goal.waypoints)
        self._controller = controller
        self._costmap = costmap
        self._planner = GlobalPlanner(costmap, config.stages.planning)
        self._tolerance = config.goal_tolerance
        self._config = config.stages.navigation.executor
        self._control_config = config.stages.control
        self._path_follower = PathFollower(robot, self._control_config.path_follower)
        self._goal_checker = GoalChecker(goal.face_goal, self._path_follower, self._control_config.goal_checker)
        self._progress_checker = ProgressChecker(self._control_config.progress_checker)
        self._time = 0.0

    @property
    def path(self) -> np.ndarray:
        """Points (n, 2) in the map frame."""
        return self._planner.path

    def step(self, request: ControlRequest, prefers_turn: bool = False) -> ControlOutput:
        """With `prefers_turn`, a turn in place replaces forward motion wherever the footprint allows one."""
        self._time += request.dt
        command, self.status = self._compute_output(request)
        if prefers_turn and command.linear > 0:
            direction = math.copysign(1, command.angular)
            command = self._path_follower.compute_safe_turn(direction, request.collision_checker) or command
        return ControlOutput(command, self.status)

    @abstractmethod
    def move_goal(self, goal: Pose) -> None:
        """Call it when a loop closure has moved the goal."""

    @abstractmethod
    def request_recovery(self) -> None:
        """Call it when the robot has stopped against an obstacle that the map lacked."""

    @abstractmethod
    def _compute_output(self, request: ControlRequest) -> ControlOutput: ...


class PathExecutor(Executor):
    _plan_time = -math.inf
    _path_check_time = -math.inf
    _recent_recovery_count = 0  # since the robot last entered an unvisited cell
    _barriers: tuple[np.ndarray, ...] = ()
    _recovery: BackUpRecovery | None = None

    def move_goal(self, goal: Pose) -> None:
        self.goal = goal
        self._waypoints = deque([goal])
        self._plan_time = -math.inf
        self._goal_checker.reset()
        self._progress_checker.reset_baseline()

    def request_recovery(self) -> None:
        self._recovery = None
        self._plan_time = -math.inf
        self._progress_checker.force_stuck()

    def _compute_output(self, request: ControlRequest) -> ControlOutput:
        pose = request.pose
        progress_checker = self._progress_checker
        if self._recovery and self._recovery.remaining_time > 0:
            progress_checker.reset_baseline()
            return ControlOutput(self._recovery.step(request.dt), Status(State.RECOVERING))
        self._update_path(pose)
        is_at_goal = len(self._waypoints) == 1 and math.dist(pose.xy, self.path[-1]) <= self._tolerance
        if is_at_goal or self._goal_checker.is_position_reached:
            return self._goal_checker.finish_goal(self._time, self.goal.yaw - pose.yaw, request.collision_checker)
        if progress_checker.record_visit(self._time, pose):
            self._recent_recovery_count = 0
        if progress_checker.is_stuck(self._time, request.dt, pose, request.last_command):
            return self._start_recovery(request)
        if self._time - progress_checker.last_new_cell_time > self._control_config.progress_checker.new_cell_timeout_s:
            return _fail(NO_NEW_CELL_REASON)
        return self._controller.compute_velocity_command(request._replace(path=self.path))

    def _update_path(self, pose: Pose) -> None:
        config = self._config
        costmap = self._costmap
        while len(self._waypoints) > 1 and pose.distance_to(self._waypoints[0]) < config.waypoint_tolerance_m:
            self._waypoints.popleft()
            self._plan_time = -math.inf
        self._planner.prune_path(pose)
        if self._time - self._plan_time < config.replan_period_s:
            if self._time - self._path_check_time < config.path_check_period_s:
                return
            self._path_check_time = self._time
            min_clearances = np.minimum(
                costmap.clearance.get_values(self.path) - config.min_clearance_loss_m,
                costmap.min_clearance + config.replan_clearance_margin_m,
            )
            costmap.refresh()
            if not (costmap.clearance.get_values(self.path) < min_clearances).any():
                return
        costmap.refresh()
        candidates = self._waypoints[0].xy + _DISC * config.max_goal_shift_m / 5
        is_clear = costmap.clearance.get_values(candidates) >= costmap.min_clearance + config.goal_clearance_margin_m
        # Unknown space may lie behind the obstacle that displaces the goal, so known floor comes first.
        is_known = costmap.unknown.get_values(candidates) < MIN_UNKNOWN_PROBABILITY
        self._planner.plan(pose, candidates[0 if is_clear[0] else (is_clear * (1 + is_known)).argmax()])
        self._plan_time = self._path_check_time = self._time

    def _start_recovery(self, request: ControlRequest) -> ControlOutput:
        config = self._config
        costmap = self._costmap
        path = self.path
        goal_distance = request.pose.distance_to(self.goal) if len(self._waypoints) == 1 else math.inf
        if goal_distance <= config.max_goal_shift_m:  # a high camera cannot see the floor this close to a wall
            return self._goal_checker.finish_goal(
                self._time, self.goal.yaw - request.pose.yaw, request.collision_checker
            )
        barrier = self._path_follower.find_barrier(path, costmap)
        self._recent_recovery_count += 1
        self.recovery_count += 1
        is_goal_occupied = costmap.clearance.get_values(path[-1]) < costmap.min_clearance
        if is_goal_occupied and goal_distance < config.occupied_goal_distance_m and self._recent_recovery_count > 1:
            return _fail("the goal is in or too close to an obstacle")
        if self._recent_recovery_count > config.max_recovery_count:
            return _fail(STUCK_REASON if barrier is None else "no route found: every way is closed")
        if len(self._waypoints) > 1:
            self._waypoints.popleft()
        if barrier is None:
            self._planner.add_cost_penalty(path[min(config.penalty_path_index, len(path) - 1)])
        elif any(math.dist(barrier, known) <= config.barrier_merge_distance_m for known in self._barriers):
            self._planner.add_cost_penalty(barrier)
        else:  # it may have been too close to see, so it is observed again from farther back
            self._barriers += (barrier,)
        self._recovery = BackUpRecovery(request, costmap.clearance, self._control_config)
        self._plan_time = -math.inf
        self._progress_checker.reset()
        return ControlOutput(STOP, Status(State.RECOVERING))


class MaplessExecutor(Executor):
    """For a controller that needs no path. It works in the odom frame, so that loop closures tell it nothing."""

    _frame_count = 0
    _command = STOP
    _odom_goal: Pose | None = None

    def move_goal(self, goal: Pose) -> None:
        """The goal stays fixed in the odom frame."""

    def request_recovery(self) -> None:
        """There is no recovery without a map."""

    def _compute_output(self, request: ControlRequest) -> ControlOutput:
        config = self._control_config
        pose = request.odom_pose
        goal = self._odom_goal = self._odom_goal or pose.compose(request.pose.between(self.goal))
        tolerance = max(self._tolerance, config.goal_checker.min_mapless_tolerance_m)
        if self._goal_checker.is_position_reached or pose.distance_to(goal) <= tolerance:
            return self._goal_checker.finish_goal(self._time, goal.yaw - pose.yaw, request.collision_checker)
        self._progress_checker.record_visit(self._time, pose)
        if self._time - self._progress_checker.last_new_cell_time > config.progress_checker.mapless_new_cell_timeout_s:
            return _fail(NO_NEW_CELL_REASON)
        if self._frame_count % FRAMES_PER_ACTION == 0:
            self._command = self._controller.compute_velocity_command(request._replace(goal=goal)).command
        self._frame_count += 1
        return ControlOutput(self._command)
