"""A differential-drive base with acceleration limits, command delay and odometry drift. It stops on contact."""

import math
from collections import deque

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.sim import raycast
from memory_nav.sim.odometry_noise import OdometryNoise
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import Primitive, make_primitive_table

TICK_S = 0.05
_COMMAND_DELAY_S = 0.1


class DiffDriveBase:
    """Like a TurtleBot3, it has no command timeout. `pose` is in the world frame, `odometry` in the odom frame."""

    def __init__(
        self, floor_plan: FloorPlan, robot: RobotProfile, pose: Pose, rng: Generator, odometry_model: str = "typical"
    ) -> None:
        self.pose = pose
        self.odometry = Pose()
        self.velocity = self.command = STOP
        self.collided = False
        self.has_fallen = False  # the footprint reached over a drop-off, which stops the base and counts as contact
        self.path_length = 0.0
        self._collision_pose: Pose | None = None  # the pose that the last tick rejected
        self._robot = robot
        self._obstacles = self._static_obstacles = make_primitive_table(floor_plan.get_obstacles(robot.height))
        self._drops = make_primitive_table(floor_plan.drops)
        self._command_queue = deque([STOP] * round(_COMMAND_DELAY_S / TICK_S))
        self.odometry_noise = OdometryNoise(rng, odometry_model)

    @property
    def contact_bearing(self) -> float | None:
        """The direction, in radians in the base frame, of the obstacle that blocked the last tick."""
        if (pose := self._collision_pose) is None:
            return None
        segments = np.stack([self._robot.outline, np.roll(self._robot.outline, 1, axis=0)], axis=1)
        contact_mask = [raycast.intersects_outline(self._obstacles, pose.to_parent(segment)) for segment in segments]
        x, y = segments[contact_mask].sum(axis=(0, 1))
        return math.atan2(y, x)

    def set_dynamic_obstacles(self, primitives: list[Primitive]) -> None:
        self._obstacles = np.concatenate([self._static_obstacles, self._make_obstacle_table(primitives)])

    def cast_rays(self, origin: Pose, tangents: np.ndarray) -> np.ndarray:
        """The forward distance in meters from `origin` (world frame) to the first obstacle on each ray."""
        return raycast.cast_rays(self._obstacles, *origin, tangents)

    def scan_ranges(self, lidar_pose: Pose, beam_count: int) -> np.ndarray:
        """Ranges in meters, counterclockwise from `lidar_pose` (base frame). `beam_count` is a multiple of four."""
        origin = self.pose.compose(lidar_pose)
        angles = np.arange(beam_count // 4) * math.tau / beam_count - math.pi / 4
        quadrants = (origin.compose(Pose(yaw=(index + 0.5) * math.pi / 2)) for index in range(4))
        return np.concatenate([self.cast_rays(quadrant, -np.tan(angles)) / np.cos(angles) for quadrant in quadrants])

    def tick(self) -> None:
        """Advances by `TICK_S`."""
        self._command_queue.append(self.command)
        limits = self._robot.limits
        max_velocity = np.array([limits.speed, limits.turn_rate])
        max_change = np.array([limits.acceleration, limits.turn_acceleration]) * TICK_S
        desired_velocity = np.minimum(np.maximum(self._command_queue.popleft(), -max_velocity), max_velocity)
        change = np.minimum(np.maximum(desired_velocity - self.velocity, -max_change), max_change)
        self.velocity = Velocity(*(self.velocity + change).tolist())
        next_pose = self.pose.integrate_velocity(self.velocity, TICK_S)
        outline = next_pose.to_parent(self._robot.outline)
        is_blocked = raycast.intersects_outline(self._obstacles, outline)
        if is_blocked or raycast.intersects_outline(self._drops, outline):
            self.collided = True
            self.has_fallen |= not is_blocked
            self.velocity = STOP
            self._collision_pose = next_pose if is_blocked else None
            return
        self._collision_pose = None
        measured_velocity = self.odometry_noise.measure_velocity(self.velocity, TICK_S)
        self.odometry = self.odometry.integrate_velocity(measured_velocity, TICK_S)
        self.pose = next_pose
        self.path_length += abs(self.velocity.linear) * TICK_S

    def _make_obstacle_table(self, primitives: list[Primitive]) -> np.ndarray:
        obstacles = [primitive for primitive in primitives if primitive.is_obstacle(self._robot.height)]
        return make_primitive_table(obstacles)
