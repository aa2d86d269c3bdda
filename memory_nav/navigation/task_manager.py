"""Starts, preempts and ends tasks, and owns the status."""

import math

import numpy as np

from memory_nav.control.controller import Controller
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.status import State, Status
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.path_executor import STUCK_REASON, Executor, MaplessExecutor, PathExecutor, WaypointGoal
from memory_nav.navigation.tasks import ExplorationTask
from memory_nav.perception.camera_monitor import BLANK_IMAGE_REASON
from memory_nav.planning.costmap import Costmap
from memory_nav.planning.exploration import FrontierExplorer, TargetProgress


class TaskManager:
    """A task is one goal, or an exploration that yields one goal after another. Each goal gets an executor."""

    def __init__(self, controller: Controller, robot: RobotProfile, config: NavigatorConfig) -> None:
        self._controller = controller
        self._robot = robot
        self._config = config
        self.set_task(Status())

    def set_task(self, task: WaypointGoal | ExplorationTask | Status) -> None:
        """Replaces the present task. A Status ends it."""
        self.status = task if isinstance(task, Status) else Status(State.DRIVING)
        self.executor: Executor | None = None
        self._goal = task if isinstance(task, WaypointGoal) else None
        self._exploration = task if isinstance(task, ExplorationTask) else None
        self._explorer: FrontierExplorer | None = None
        self._blank_duration = 0.0

    def pause(self, reason: str) -> None:
        self.status = Status(State.STOPPED, reason)

    def apply_correction(self, correction: TrajectoryCorrection) -> None:
        """Moves the goal with a loop closure, and drops the other waypoints."""
        if goal := self._goal:
            pose = correction.get_transform(goal.frame_index).compose(goal.waypoints[-1])
            self._goal = goal._replace(waypoints=[pose])
            if self.executor:
                self.executor.move_goal(pose)

    def apply_map_transform(self, transform: Pose, frame_index: int) -> None:
        """Restarts the task on another map, whose present camera frame is `frame_index`."""
        if self._exploration:
            self.set_task(self._exploration)
        elif goal := self._goal:
            self.set_task(WaypointGoal([transform.compose(goal.waypoints[-1])], frame_index, goal.face_goal))

    def update(self, dt: float, pose: Pose, costmap: Costmap, frame_index: int, is_blank: bool) -> Executor | None:
        """The executor for this cycle, or None if the task has ended. `pose` is in the map frame."""
        config = self._config.stages.navigation.task_manager
        self._blank_duration = self._blank_duration + dt if is_blank else 0.0
        if self._blank_duration > config.blank_image_timeout_s:
            self.set_task(Status(State.FAILED, BLANK_IMAGE_REASON))
        if self._exploration:
            self._update_exploration(self._exploration, dt, pose, costmap, frame_index, is_blank)
        if (goal := self._goal) and not self.executor:
            if pose.distance_to(goal.waypoints[0]) > config.max_goal_distance_m:
                self.set_task(Status(State.FAILED, f"the goal is more than {config.max_goal_distance_m:g} m away"))
                return None
            costmap.occupancy.expand_to_include(np.array([goal.waypoints[0].xy]), 1.0)
            executor_type = PathExecutor if self._controller.requires_path else MaplessExecutor
            self.executor = executor_type(goal, self._controller, costmap, self._robot, self._config)
        return self.executor

    def handle_executor_status(self, status: Status, is_blank: bool) -> None:
        if status.state.has_goal:
            self.status = status
        elif self._exploration:
            self.status = Status(State.DRIVING)  # only this frontier target has ended
        else:
            self.set_task(
                Status(State.FAILED, BLANK_IMAGE_REASON) if is_blank and status.state is State.FAILED else status
            )

    def _update_exploration(
        self, task: ExplorationTask, dt: float, pose: Pose, costmap: Costmap, frame_index: int, is_blank: bool
    ) -> None:
        if transition := task.update():
            self.set_task(transition)
            return
        config = self._config.stages.planning
        explorer = self._explorer = self._explorer or FrontierExplorer(costmap, self._robot.limits.speed, pose, config)
        if executor := self.executor:
            progress = TargetProgress(executor.goal, executor.status.state.has_goal, executor.recovery_count)
            if not explorer.should_drop_target(progress, pose, dt):
                return
        if not explorer.is_stuck and (waypoints := explorer.select_next_waypoints(pose)):
            self.executor = None
            self._goal = WaypointGoal(waypoints, frame_index)
        elif explorer.is_stuck:
            self.set_task(Status(State.FAILED, BLANK_IMAGE_REASON if is_blank else STUCK_REASON))
        elif is_blank:  # a turn tells a bare wall from a covered lens, which also leaves no frontier
            self.executor = None
            self._goal = WaypointGoal([pose.compose(Pose(yaw=math.pi / 2))], frame_index, face_goal=True)
        else:
            self.set_task(task.finish())
