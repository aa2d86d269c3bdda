"""The interface between a path executor and whatever computes its velocity commands."""

from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.look_around import LookAroundBehavior
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.status import State, Status
from memory_nav.perception.pipeline import FloorObservation
from memory_nav.planning.costmap import Costmap


class ControlRequest(NamedTuple):
    """The inputs of one control cycle. The executor fills in `goal` and `path`."""

    dt: float  # seconds since the last cycle
    pose: Pose  # in the map frame
    odom_pose: Pose  # by filtered odometry
    last_command: Velocity
    collision_checker: FootprintCollisionChecker
    costmap: Costmap
    look_around: LookAroundBehavior
    recent_poses: deque[Pose]  # in the map frame
    goal: Pose = Pose()  # in the frame of `odom_pose`; only for a controller that needs no path
    path: np.ndarray = np.empty((0, 2))  # points (n, 2) in the map frame, a cell apart


class ControlOutput(NamedTuple):
    command: Velocity  # the velocity smoother and the collision monitor still apply
    status: Status = Status(State.DRIVING)


class Controller(Protocol):
    @property
    def requires_path(self) -> bool:
        """If false, nothing is planned, and there is no recovery."""

    def update(self, observation: FloorObservation) -> None:
        """Called for each accepted frame, with or without a goal."""

    def compute_velocity_command(self, request: ControlRequest) -> ControlOutput: ...

    def render_attention(self) -> np.ndarray | None:
        """An RGB image of what it attends to, if it has one."""

    def reset(self) -> None:
        """Called when the map is replaced."""
