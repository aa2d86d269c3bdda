"""Publishes the built-in simulator on a TurtleBot's topics."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, LaserScan

from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.robot_profile import LidarMount
from memory_nav.core.sensor_data import FRAME_PERIOD_S
from memory_nav.ros import conversions
from memory_nav.sim import seeds
from memory_nav.sim.diff_drive import DiffDriveBase
from memory_nav.sim.simulator import Simulator

_COMMAND_TIMEOUT_S = 0.5
_BEAM_COUNT = 360


def make_odometry_message(base: DiffDriveBase, stamp: float, frame_prefix: str = "") -> Odometry:
    header = conversions.make_header(stamp, f"{frame_prefix}odom")
    odometry = Odometry(header=header, child_frame_id=f"{frame_prefix}base_link")
    odometry.pose.pose = conversions.make_pose_message(base.odometry)
    odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = base.velocity
    return odometry


def make_scan_message(base: DiffDriveBase, lidar: LidarMount, stamp: float, frame_prefix: str = "") -> LaserScan:
    scan = LaserScan(header=conversions.make_header(stamp, f"{frame_prefix}base_scan"), range_min=0.12, range_max=12.0)
    scan.angle_increment = math.tau / _BEAM_COUNT
    scan.angle_max = math.tau * (1 - 1 / _BEAM_COUNT)
    ranges = base.scan_ranges(lidar.pose, _BEAM_COUNT)
    scan.ranges = np.where(ranges < scan.range_max, ranges, 0.0).tolist()
    return scan


class BuiltinSimulatorBackend:
    """Adapts a Simulator to the SimulatorBackend protocol. Subclasses add `tick`."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator
        self.command = STOP

    @property
    def time(self) -> float:
        return self.simulator.time

    @property
    def pose(self) -> Pose:
        return self.simulator.base.pose

    @property
    def path_length(self) -> float:
        return self.simulator.base.path_length

    @property
    def collided(self) -> bool:
        return self.simulator.base.collided

    def teleport(self, pose: Pose) -> None:
        """The lighting changes too, and odometry restarts from zero."""
        self.simulator = self.simulator.restart_with_new_lighting(pose, seeds.make_generator("validation", 12))

    def reset_counters(self) -> None:
        self.simulator.base.path_length = 0.0
        self.simulator.base.collided = False


class SimulatorNode(BuiltinSimulatorBackend):
    """Steps as soon as a frame's command arrives, so it runs as fast as the node; without commands, in real time."""

    def __init__(self, node: Node, simulator: Simulator, lidar: LidarMount | None = None) -> None:
        super().__init__(simulator)
        self._node = node
        self._lidar = lidar
        self._has_command_for_frame = False
        self._last_publish_time = 0.0
        self._scan_publisher = node.create_publisher(LaserScan, "scan", 10)
        self._clock_publisher = node.create_publisher(Clock, "/clock", 10)
        self._odometry_publisher = node.create_publisher(Odometry, "odom", 10)
        self._info_publisher = node.create_publisher(CameraInfo, "camera/camera_info", 10)
        self._image_publisher: Publisher | None = node.create_publisher(Image, "camera/image_raw", 2)
        node.create_subscription(TwistStamped, "cmd_vel", self._on_command, 10)

    def tick(self) -> None:
        timeout = FRAME_PERIOD_S if self.command == STOP else _COMMAND_TIMEOUT_S
        if self._has_command_for_frame or time.monotonic() - self._last_publish_time > timeout:
            self.simulator.step(self.command)
            self._publish_sensors()
            self._has_command_for_frame = False
            self._last_publish_time = time.monotonic()

    @contextmanager
    def suspend_image_publisher(self) -> Iterator[None]:
        """Inside the block, the raw image topic has no publisher."""
        assert self._image_publisher is not None
        self._node.destroy_publisher(self._image_publisher)
        self._image_publisher = None
        try:
            yield
        finally:
            self._image_publisher = self._node.create_publisher(Image, "camera/image_raw", 2)

    def _publish_sensors(self) -> None:
        base = self.simulator.base
        odometry = make_odometry_message(base, self.time)
        self._clock_publisher.publish(Clock(clock=odometry.header.stamp))
        self._odometry_publisher.publish(odometry)
        if self._lidar and self._scan_publisher.get_subscription_count():
            self._scan_publisher.publish(make_scan_message(base, self._lidar, self.time))
        header = conversions.make_header(self.time, "camera")
        self._info_publisher.publish(conversions.make_camera_info_message(self.simulator.camera.intrinsics, header))
        if self._image_publisher:
            self._image_publisher.publish(conversions.make_image_message(self.simulator.capture(), header))

    def _on_command(self, message: TwistStamped) -> None:
        self.command = Velocity(message.twist.linear.x, message.twist.angular.z)
        stamp = conversions.stamp_to_seconds(message.header.stamp)
        self._has_command_for_frame = stamp > self.time - FRAME_PERIOD_S / 2
