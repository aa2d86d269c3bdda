"""The active goal, from any interface, and the emergency stop that overrides all goals."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.core.message_conversion import has_heading, read_image, read_intrinsics, read_pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import State
from memory_nav.navigation.navigator import Navigator
from memory_nav.ros.conversions import stamp_to_seconds
from memory_nav.ros.goal_frames import GoalFrameResolver

EMERGENCY_STOP_REASON = "the emergency stop is on; call release_emergency_stop"
_TF_WAIT_TIMEOUT_S = 1.0
_RETARGET_DISTANCE_M = 0.1
_RETARGET_ANGLE_RAD = 0.1
_SAME_GOAL_DISTANCE_M = 0.01
_SAME_GOAL_ANGLE_RAD = 0.02
_REPEAT_TIMEOUT_S = 2.5  # after a longer gap, the same goal restarts a task that has ended
_MAX_COAST_DISTANCE_M = 0.2  # a robot that has moved farther since a task ended has been driven away


@dataclass
class GoalState:
    """The state that outlives deactivation."""

    goal_count: int = 0
    repeat_count: int = 0  # how many of the counted goals repeated the previous one
    goal_id: int = 0  # changes whenever the goal is replaced, repeated or canceled
    is_emergency_stopped: bool = False


@dataclass(eq=False)
class _PoseGoal:
    message: PoseStamped
    target: Pose | None = None  # in the odom frame; None until the goal's frame is resolved
    received_at: float = field(default_factory=time.monotonic)


@dataclass
class _Request:
    """The latest goal of any type. A goal with an equal `key` may be a repeat of it."""

    key: object
    received_at: float = field(default_factory=time.monotonic)  # of its latest repeat
    is_accepted: bool = False
    end_pose: Pose | None = None  # the robot's when the task ended, in the odom frame


def _read_goal_image(message: Image | CompressedImage, info: CameraInfo | None, mount: CameraMount) -> CameraFrame:
    """An image with the aspect ratio of the robot's camera gets its intrinsics. Any other is assumed uncropped."""
    rgb = read_image(message)
    height, width = rgb.shape[:2]
    intrinsics = Intrinsics.from_fov(width, height, mount.sensor_fov_degrees)
    has_calibration = info is not None and any(info.k)
    if has_calibration or math.isclose(width / height, mount.image_size[0] / mount.image_size[1], rel_tol=0.02):
        with suppress(ValueError):
            intrinsics = read_intrinsics(info, rgb, mount)
    return CameraFrame(stamp_to_seconds(message.header.stamp), rgb, intrinsics)


class GoalManager:
    """A new goal keeps the robot's velocity. A repeated one keeps the task too, with its timers and its result."""

    def __init__(self, navigator: Navigator, resolver: GoalFrameResolver, state: GoalState) -> None:
        self.state = state
        self._navigator = navigator
        self._resolver = resolver
        self._pose_goal: _PoseGoal | None = None
        self._request: _Request | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether a pose goal is waiting for the odometry or transform that resolves its frame."""
        return self._pose_goal is not None and self._pose_goal.target is None

    def get_hold_reason(self) -> str:
        """Why the robot must not drive to the active goal, or an empty string."""
        if (goal := self._pose_goal) and self._resolver.is_world_fixed(goal.message):
            return self._resolver.describe_expired_transform(goal.message)
        return ""

    def go_to(self, message: PoseStamped) -> None:
        previous = self._request and self._request.key
        if isinstance(previous, _PoseGoal) and self._is_same_goal(previous, message) and self._absorb_repeat(previous):
            return
        self._replace_request(_Request(goal := _PoseGoal(message)))
        self._pose_goal = goal
        self.update()
        if self.is_waiting:
            self._navigator.cancel()

    def go_to_name(self, name: str) -> None:
        self.start_task(("name", name), lambda: self._navigator.go_to_name(name))

    def go_to_image(self, message: Image | CompressedImage, info: CameraInfo | None, search: bool) -> None:
        """`info` is of the robot's camera."""

        def start_image_task() -> None:
            try:
                image = _read_goal_image(message, info, self._navigator.robot.camera)
            except ValueError as error:
                self._navigator.reject_goal(f"the photo cannot be read: {error}")
            else:
                self._navigator.go_to_image(image, search)

        self.start_task(("image", search, bytes(message.data)), start_image_task)

    def start_task(self, key: object, start: Callable[[], None]) -> None:
        """Calls `start`, unless `key` repeats the latest goal or the emergency stop is on."""
        if self._absorb_repeat(key):
            return
        self._replace_request(_Request(key))
        if self._admit_goal():
            start()
            self._record_acceptance()

    def cancel(self) -> None:
        self._replace_request(None)
        self._navigator.cancel()

    def invalidate_named_goal(self) -> None:
        """After a named location has been edited, the same name may mean another goal."""
        if self._request and isinstance(self._request.key, tuple) and self._request.key[0] == "name":
            self._request = None

    def engage_emergency_stop(self) -> None:
        self.state.is_emergency_stopped = True
        self.cancel()

    def release_emergency_stop(self) -> None:
        if self.state.is_emergency_stopped:
            self.state.is_emergency_stopped = False
            self.cancel()

    def update(self) -> None:
        """Call it before each Navigator step, to resolve a waiting goal and to follow localization corrections."""
        has_goal = self._navigator.status.state.has_goal
        if (request := self._request) and request.is_accepted and not has_goal:
            request.end_pose = request.end_pose or self._navigator.odom_pose
        if (goal := self._pose_goal) is None:
            return
        if (old := goal.target) is None:
            self._try_start_pose_goal(goal)
        elif not has_goal:
            self._pose_goal = None
        elif self._resolver.is_world_fixed(goal.message) and (new := self._resolver.transform_to_odom(goal.message)):
            angle = abs(normalize_angle(new.yaw - old.yaw))
            if old.distance_to(new) > _RETARGET_DISTANCE_M or angle > _RETARGET_ANGLE_RAD:
                self._set_target(goal, new)

    def _replace_request(self, request: _Request | None) -> None:
        self._pose_goal = None
        self._request = request
        self.state.goal_id += 1

    def _record_acceptance(self) -> None:
        if self._request:
            self._request.is_accepted = self._navigator.status.state.has_goal

    def _absorb_repeat(self, key: object) -> bool:
        """Returns whether `key` repeats the latest goal. If so it is counted, and the task is unchanged."""
        if (request := self._request) is None or request.key != key:
            return False
        if not (self.is_waiting or self._navigator.status.state.has_goal or self._is_result_current(request)):
            return False
        request.received_at = time.monotonic()
        self.state.goal_id += 1
        if not self.is_waiting:
            self.state.goal_count += 1
            self.state.repeat_count += 1
        return True

    def _is_result_current(self, request: _Request) -> bool:
        """Whether an ended task's result also applies to a repeat. A rejected goal is always retried."""
        pose = self._navigator.odom_pose
        return (
            request.is_accepted
            and self._navigator.status.state is not State.IDLE
            and time.monotonic() - request.received_at < _REPEAT_TIMEOUT_S
            and not (pose and request.end_pose and pose.distance_to(request.end_pose) > _MAX_COAST_DISTANCE_M)
        )

    def _is_same_goal(self, previous: _PoseGoal, message: PoseStamped) -> bool:
        is_same_frame = self._resolver.get_frame(message) == self._resolver.get_frame(previous.message)
        if not is_same_frame or has_heading(previous.message.pose) != has_heading(message.pose):
            return False
        new: Pose | None
        if (old := previous.target) is None or self._resolver.is_world_fixed(message):
            old = read_pose(previous.message.pose)
            new = read_pose(message.pose)
        elif (new := self._resolver.transform_to_odom(message)) is None:
            return False
        angle = abs(normalize_angle(old.yaw - new.yaw))
        return old.distance_to(new) <= _SAME_GOAL_DISTANCE_M and angle <= _SAME_GOAL_ANGLE_RAD

    def _admit_goal(self) -> bool:
        """Counts a goal. Rejects it, and returns False, if the emergency stop is on."""
        self.state.goal_count += 1
        if self.state.is_emergency_stopped:
            self._navigator.reject_goal(EMERGENCY_STOP_REASON)
        return not self.state.is_emergency_stopped

    def _try_start_pose_goal(self, goal: _PoseGoal) -> None:
        target = self._resolver.transform_to_odom(goal.message)
        can_wait = self._navigator.odom_pose is None or time.monotonic() - goal.received_at < _TF_WAIT_TIMEOUT_S
        if target is None and can_wait and not self.state.is_emergency_stopped:
            return
        if not self._admit_goal():
            self._pose_goal = None
        elif target is None:
            self._pose_goal = None
            self._navigator.reject_goal(self._resolver.describe_failure(goal.message))
        else:
            self._set_target(goal, target)

    def _set_target(self, goal: _PoseGoal, target: Pose) -> None:
        goal.target = target
        self._navigator.go_to(target, has_heading(goal.message.pose))
        self._record_acceptance()
