"""The control cycle, and the robot's whole interface. It knows neither ROS nor the clock: time is an argument."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from memory_nav.control.collision_monitor import CollisionMonitor
from memory_nav.control.controller import Controller
from memory_nav.control.hazard_monitor import KIDNAP_REASON, HazardMonitor
from memory_nav.control.local_map import LocalMap
from memory_nav.control.velocity_smoother import VelocitySmoother
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.sensor_data import FRAME_PERIOD_S, CameraFrame, Hazard, HazardType
from memory_nav.core.status import State, Status
from memory_nav.localization.slam import Slam, SlamUpdate
from memory_nav.mapping.inverse_sensor_model import MAX_RANGE_M
from memory_nav.mapping.map_serializer import MapSerializer
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.memory.visualization import render_attention
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.path_executor import WaypointGoal
from memory_nav.navigation.task_manager import TaskManager
from memory_nav.navigation.tasks import ExplorationTask, ImageSearchTask, RelocalizationTask
from memory_nav.perception.odometry_monitor import MonitorEvent, MonitorResult
from memory_nav.perception.pipeline import FloorObservation, PerceptionPipeline
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer
from memory_nav.planning.return_path import remove_path_loops

_ODOMETRY_JUMP_REASON = "odometry jumped, as when its driver restarts; call locate, or send a pose goal again"
_WRONG_FIX_REASON = "the robot is not where it thought it was in its memory; call locate"


class Stages(NamedTuple):
    """What `factory.create_stages` builds. It belongs to one Navigator."""

    config: NavigatorConfig
    robot: RobotProfile
    device: torch.device
    synchronizer: SensorSynchronizer
    perception: PerceptionPipeline
    slam: Slam
    map_serializer: MapSerializer
    controller: Controller
    collision_monitor: CollisionMonitor


class StepResult(NamedTuple):
    command: Velocity
    status: Status
    expiry_time: float  # after it, the inputs are too old for `command`
    observation: FloorObservation | None  # if this step accepted a frame
    slam_update: SlamUpdate | None  # likewise


class Navigator:
    """Feed it with `add_odometry` and `add_frame`, and call `step` after each frame and on a timer.

    `now` is the caller's clock, in seconds. Stamps are on the sensors' clock.
    """

    def __init__(self, stages: Stages) -> None:
        self.config = stages.config
        self.robot = stages.robot
        self.device = stages.device
        self.encoder = stages.perception.encoder
        self.observation: FloorObservation | None = None  # the last that was accepted
        self._synchronizer = stages.synchronizer
        self._perception = stages.perception
        self._slam = stages.slam
        self._map_serializer = stages.map_serializer
        self._controller = stages.controller
        self._collision_monitor = stages.collision_monitor
        configs = self.config.stages
        self._task_config = configs.navigation.task_manager
        self._local_map = LocalMap(self.neural_map, self.robot, configs.planning, configs.control)
        self._task_manager = TaskManager(stages.controller, self.robot, self.config)
        self._velocity_smoother = VelocitySmoother(self.robot.limits)
        self._hazard_monitor = HazardMonitor(configs.control.hazard_monitor)
        self._command_time = 0.0

    @torch.inference_mode()
    def step(self, now: float, hold_reason: str = "") -> StepResult:
        """Runs one control cycle. With a `hold_reason`, which only the caller knows, the robot waits."""
        observation = slam_update = None
        if frame_and_pose := self._synchronizer.pop_frame(now):
            observation = self._process_frame(*frame_and_pose, now)
        if observation:
            slam_update = self._slam.update(observation, is_parked=not self._has_goal)
            self._apply_slam_update(slam_update, observation)
            self._controller.update(observation)
        command = self._velocity_smoother.last_command
        if not self._has_goal:
            command = STOP
        elif (fault := self.get_input_fault(now) or hold_reason) or self.odom_pose is None:
            self._task_manager.pause(fault)
            command = STOP
        elif observation:
            command = self._compute_command(now, self.odom_pose, observation.is_blank)
        self._velocity_smoother.record_command(command)
        return StepResult(command, self.status, self._synchronizer.expiry_time, observation, slam_update)

    def _compute_command(self, now: float, odom_pose: Pose, is_blank: bool) -> Velocity:
        dt = min(max(now - self._command_time, 0.0), 2 * FRAME_PERIOD_S)
        self._command_time = now
        pose = self.map_to_odom.compose(odom_pose)
        frame_index = self.neural_map.grid.frame_count
        if not (executor := self._task_manager.update(dt, pose, self._local_map.costmap, frame_index, is_blank)):
            return STOP
        last_command = self._velocity_smoother.last_command
        speed_range = self._hazard_monitor.get_speed_range(now)
        request = self._local_map.make_request(
            dt, pose, self._slam.filter_odometry(odom_pose), last_command, speed_range
        )
        command, status = executor.step(request, self._perception.is_fault_suspected)
        self._task_manager.handle_executor_status(status, is_blank)
        if not self._has_goal:
            return STOP
        if is_blank:
            command = command._replace(linear=min(command.linear, 0.0))
        command = self._velocity_smoother.limit(command, dt)
        command, cause = self._collision_monitor.check(command, request.collision_checker, odom_pose)
        if cause:
            self._task_manager.pause(cause)
        return command

    # Inputs

    def add_odometry(self, now: float, stamp: float, pose: Pose) -> None:
        if self._synchronizer.add_odometry(now, stamp, pose):
            self._lose_position(_ODOMETRY_JUMP_REASON)
        if pose.is_finite() and math.isfinite(stamp) and (drift := self._perception.detect_heading_drift(stamp, pose)):
            self._slam.reject_odometry(*drift)

    def add_frame(self, frame: CameraFrame) -> None:
        self._synchronizer.add_frame(frame)

    def is_frame_due(self, stamp: float) -> bool:
        """False if a frame with this stamp would exceed the frame rate, so that it need not be decoded."""
        return not self._synchronizer.is_rate_limited(stamp)

    def reject_frame(self, reason: str) -> None:
        """Reports a frame that could not be decoded."""
        self._synchronizer.reject_frame(reason)

    def add_scan(self, now: float, age: float, angles: np.ndarray, ranges: np.ndarray, range_min: float) -> None:
        """`angles` (radians) and `ranges` (meters) are in the lidar's frame, `age` seconds before the last odometry."""
        if (source := self._collision_monitor.laser_source) and self.odom_pose is not None:
            source.add_scan(now, self._synchronizer.get_past_pose(age), angles, ranges, range_min)

    def set_hazards(self, now: float, hazards: Iterable[Hazard]) -> None:
        """`hazards`: all of the base's signals that are active. They expire unless they are set again."""
        monitor = self._hazard_monitor
        pose = self.odom_pose
        was_kidnapped = monitor.is_active(now, HazardType.KIDNAP)
        had_contact = not was_kidnapped and bool(monitor.get_stop_reason(now))
        onsets = monitor.update(now, hazards)
        if was_kidnapped != monitor.is_active(now, HazardType.KIDNAP):
            if had_contact and pose is not None:  # lifting the robot trips its cliff sensors first
                self._slam.unmark_hazards(pose)
            self._lose_position(KIDNAP_REASON)
        elif not was_kidnapped and pose is not None and self._is_moving(pose):  # what touches a parked robot moves
            for hazard in sorted(onsets, key=lambda onset: onset.bearing):
                if hazard.hazard_type in (HazardType.BUMP, HazardType.CLIFF):
                    self._mark_hazard(pose, hazard)

    # Tasks. One that cannot start ends the present task too, with the status `failed`.

    def go_to(self, goal: Pose, face_goal: bool = False) -> None:
        """`goal` is in the odom frame."""
        if goal.is_finite():
            self._set_task(WaypointGoal([self.map_to_odom.compose(goal)], self.neural_map.grid.frame_count, face_goal))
        else:
            self.reject_goal(f"goal pose must be finite, got x={goal.x}, y={goal.y}, yaw={goal.yaw}")

    def return_home(self) -> None:
        def make_goal() -> WaypointGoal:
            if not (return_path := self._slam.require_localized_map().get_return_path()):
                raise UserError("no place is remembered yet")
            config = self.config.stages.planning.return_path
            return WaypointGoal(remove_path_loops(return_path, self.neural_map.grid.occupancy, config), frame_index=0)

        self._try_start_task(make_goal)

    def go_to_name(self, name: str) -> None:
        """Ends with the heading that the robot had when the location was named."""

        def make_goal() -> WaypointGoal:
            pose = self._slam.require_localized_map().get_named_location(name)
            return WaypointGoal([pose], self.neural_map.get_name_frame_index(name), face_goal=True)

        self._try_start_task(make_goal)

    @torch.inference_mode()
    def go_to_image(self, image: CameraFrame, search: bool = False) -> None:
        """Ends with the heading of the image. With `search`, it explores for an image that the map lacks."""
        query = self._slam.place_matcher.make_query(self._perception.encode_frame(image, Pose()))
        task = ImageSearchTask(query, self._slam, self._local_map, self.robot, self._task_config)
        self._try_start_task(lambda: task.find_goal(is_early_stop=search))
        if search and not self._has_goal:
            self._set_task(task)

    def explore(self) -> None:
        self._set_task(ExplorationTask())

    def locate(self) -> None:
        """Explores until the robot has relocalized. A localized robot starts again, as it may have been carried."""
        if not self.is_lost and self.neural_map.can_relocalize:
            self.start_relocalization(self.neural_map)
        self._set_task(RelocalizationTask(self._slam))

    def cancel(self) -> None:
        self._set_task(Status())

    def reject_goal(self, reason: str) -> None:
        self._set_task(Status(State.FAILED, reason))

    # Maps

    def name_current_location(self, name: str) -> None:
        neural_map = self._slam.require_localized_map()
        if self.odom_pose is None or not self._local_map.has_observation:
            raise UserError("the robot has seen nothing yet, so there is no place to name")
        neural_map.set_named_location(name, self.map_to_odom.compose(self.odom_pose))

    def remove_named_location(self, name: str) -> None:
        self.persistent_map.remove_named_location(name)

    def get_named_locations(self) -> dict[str, Pose | None]:
        """Poses in the odom frame; None while the robot is lost."""
        locations = self.persistent_map.named_locations.items()
        return {name: None if self.is_lost else self.map_to_odom.between(pose) for name, pose in locations}

    @torch.inference_mode()
    def clear_memory(self) -> None:
        """Discards the map and the goal. A lost robot keeps what it has mapped while lost."""
        if self.is_lost:
            self._slam.adopt_scratch_map()
            self.cancel()
        else:
            self.set_map(self._map_serializer.create_map())

    def set_map(self, neural_map: NeuralMap) -> None:
        """The frame of `neural_map` must be the present odom frame."""
        self._slam.set_map(neural_map)
        self._reset_local_state()

    @torch.inference_mode()
    def start_relocalization(self, neural_map: NeuralMap, may_be_unmoved: bool = False) -> None:
        """The robot tries to localize in `neural_map` whenever it moves, and first where it last stood if so told."""
        self._slam.start_relocalization(neural_map, may_be_unmoved)
        self._reset_local_state()

    @torch.inference_mode()
    def set_map_pose(self, pose: Pose) -> None:
        """Tells the robot where it is in its persistent map, and ends the task. It checks that pose as it drives."""
        if not pose.is_finite() or self.odom_pose is None:
            raise UserError("no odometry yet" if pose.is_finite() else f"the pose must be finite, got {pose}")
        known_points = self.persistent_map.get_keyframe_poses()[:, :2]
        if len(known_points) and np.hypot(*(known_points - pose.xy).T).min() > MAX_RANGE_M:
            raise UserError(
                f"x={pose.x:g}, y={pose.y:g} is over {MAX_RANGE_M:g} m from anywhere that the robot has been"
            )
        self._slam.set_pose(self.odom_pose, pose)
        self._reset_local_state()

    def load_map(self, path: Path, recompute_keys: bool = False) -> NeuralMap:
        """Reads a memory file, for `set_map` or `start_relocalization`."""
        return self._map_serializer.load(path, recompute_keys)

    def save_map(self, path: Path, snapshot: dict[str, torch.Tensor] | None = None) -> None:
        """Writes the persistent map. With a `snapshot` from MapSerializer, it writes that, and is thread-safe."""
        self._map_serializer.save(snapshot or MapSerializer.make_snapshot(self.persistent_map), path)

    # Read-only state

    @property
    def status(self) -> Status:
        return self._task_manager.status

    @property
    def odom_pose(self) -> Pose | None:
        return self._synchronizer.pose

    @property
    def map_to_odom(self) -> Pose:
        """The odom frame's pose in the frame of `neural_map`."""
        return self._slam.map_to_odom

    @property
    def is_lost(self) -> bool:
        return self._slam.is_lost

    @property
    def neural_map(self) -> NeuralMap:
        """The map that the robot drives on: a scratch map while it is lost."""
        return self._slam.active_map

    @property
    def persistent_map(self) -> NeuralMap:
        return self._slam.persistent_map

    @property
    def path(self) -> np.ndarray:
        """Points (n, 2) in the map frame."""
        return self._task_manager.executor.path if self._task_manager.executor else np.empty((0, 2))

    @property
    def recovery_count(self) -> int:
        return self._task_manager.executor.recovery_count if self._task_manager.executor else 0

    @property
    def skipped_frame_count(self) -> int:
        return self._synchronizer.skipped_frame_count

    @property
    def camera_extrinsics(self) -> tuple[float, float]:
        """The camera's estimated height in meters, and its downward pitch in degrees."""
        return self._perception.extrinsics.height, self._perception.extrinsics.pitch_degrees

    @property
    def odometry_calibration(self) -> tuple[float, float]:
        """What is added to odometry's heading: radians for each radian turned, and for each meter driven."""
        return self._slam.odometry_tracker.calibration

    def get_input_fault(self, now: float) -> str:
        """Why the inputs forbid driving; empty if they do not."""
        laser_source = self._collision_monitor.laser_source
        fault = self._hazard_monitor.get_stop_reason(now) or self._synchronizer.get_input_fault(now)
        return fault or (laser_source.get_input_fault(now) if laser_source else "")

    def render_attention(self) -> np.ndarray | None:
        """An RGB image of what the controller attends to, or else of the keyframe DNC's weightings."""
        if (image := self._controller.render_attention()) is not None:
            return image
        return self.observation and render_attention([self.observation.view], self.neural_map.write_head.get_traces())

    @property
    def _has_goal(self) -> bool:
        return self.status.state.has_goal

    def _process_frame(self, frame: CameraFrame, pose: Pose, now: float) -> FloorObservation | None:
        stop_reason = self._hazard_monitor.get_stop_reason(now)
        is_slipping = self._hazard_monitor.is_active(now, HazardType.SLIP)
        observation, result = self._perception.process_frame(frame, pose, stop_reason, not self._has_goal, is_slipping)
        self._handle_motion_event(result)
        if not observation:
            self.reject_frame(result.reason)
            return None
        self.observation = self._perception.apply_filters(observation, self._slam.filter_odometry(pose))
        return self.observation

    def _handle_motion_event(self, result: MonitorResult) -> None:
        start, end = result.rejected
        if result.event is MonitorEvent.SLIP:
            self._slam.reject_odometry(start, end)
            if self._has_goal and start.between(end).x > self._task_config.min_marked_slip_m:
                self._mark_hazard(end, Hazard(HazardType.SLIP))
        elif result.event in (MonitorEvent.STALL, MonitorEvent.SLIP_REVOKED):
            self._slam.unmark_hazards(start)
            self._slam.reject_odometry(start, end)
        elif result.event is MonitorEvent.LOST:
            self._lose_position(result.reason)

    def _apply_slam_update(self, update: SlamUpdate, observation: FloorObservation) -> None:
        frame_index = self.neural_map.grid.frame_count
        if update.correction:
            self._local_map.apply_transform(self.neural_map, update.correction.get_transform(frame_index))
            self._task_manager.apply_correction(update.correction)
        elif update.map_transform:
            self._local_map.apply_transform(self.neural_map, update.map_transform)
            self._task_manager.apply_map_transform(update.map_transform, frame_index)
        elif update.is_newly_lost:
            had_goal = self._has_goal
            self._reset_local_state()
            if had_goal:
                self.reject_goal(_WRONG_FIX_REASON)
        may_be_reversing = self._has_goal and self._velocity_smoother.last_command.linear <= 0
        self._local_map.update(observation, update.pose, may_be_reversing)

    def _set_task(self, task: WaypointGoal | ExplorationTask | Status) -> None:
        self._task_manager.set_task(task)
        if not self._has_goal:
            self._velocity_smoother.record_command(STOP)

    @torch.inference_mode()
    def _try_start_task(self, make_goal: Callable[[], WaypointGoal]) -> None:
        try:
            self._set_task(make_goal())
        except UserError as error:
            self.reject_goal(str(error))

    def _reset_local_state(self) -> None:
        self._local_map.reset(self.neural_map)
        self._perception.reset_filters()
        self._controller.reset()
        self.cancel()

    def _lose_position(self, reason: str) -> None:
        failure = Status(State.FAILED, reason)
        status = failure if self._has_goal or self.status == failure else Status(State.IDLE, reason)
        self.start_relocalization(self.persistent_map)
        self._perception.reset_checks()
        self._set_task(status)

    def _is_moving(self, odom_pose: Pose) -> bool:
        earlier_pose = self._synchronizer.get_past_pose(self._task_config.motion_window_s)
        return self._has_goal or odom_pose.is_apart_from(earlier_pose, *self._task_config.min_motion)

    def _mark_hazard(self, odom_pose: Pose, hazard: Hazard) -> None:
        self._slam.mark_hazard(odom_pose, hazard)
        if self._task_manager.executor:
            self._task_manager.executor.request_recovery()
