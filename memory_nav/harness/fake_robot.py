"""The built-in simulator in real time, with each TurtleBot driver's behavior as found in the vendor's source."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from numpy.random import Generator
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image, LaserScan

from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.harness.fake_hazards import Create3Hazards, TurtleBot3Hazards
from memory_nav.harness.live_run import LiveRun, open_local_node, open_log
from memory_nav.harness.processes import make_python_command, make_ros_arguments, run_process
from memory_nav.harness.simulator_node import BuiltinSimulatorBackend, make_odometry_message, make_scan_message
from memory_nav.ros import conversions
from memory_nav.ros.interfaces import LATEST_ONLY_QOS
from memory_nav.ros.launch_parameters import LaunchParameters, resolve_launch_parameters
from memory_nav.sim.diff_drive import TICK_S
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.simulator import Simulator


@dataclass(frozen=True)
class DriverBehavior:
    command_timeout_s: float
    command_resolution: float  # m/s and rad/s
    is_calibrated: bool
    has_reliable_odometry: bool
    has_frame_prefix: bool
    ticks_per_scan: int
    is_create3: bool


TURTLEBOT3 = DriverBehavior(math.inf, 0.01, False, True, True, 4, False)
TURTLEBOT4 = DriverBehavior(0.5, 0.001, True, False, False, 2, True)


class FakeRobot(BuiltinSimulatorBackend):
    """`faults` maps a hazard topic or a field of `Topics` to a function that returns a changed message, or None."""

    def __init__(
        self, node: Node, simulator: Simulator, robot: RobotProfile, behavior: DriverBehavior, stamped: bool
    ) -> None:
        super().__init__(simulator)
        self.node = node
        self.faults: dict[str, Callable[[Any], Any]] = {}
        self.received_commands: list[tuple[float, Velocity]] = []  # with their monotonic times
        self._lidar = robot.lidar
        self._behavior = behavior
        self._prefix = f"{node.get_namespace()}/".lstrip("/") * behavior.has_frame_prefix
        self._tick_count = 0
        self._next_tick_time = time.monotonic()
        odometry_qos = 10 if behavior.has_reliable_odometry else LATEST_ONLY_QOS
        self._publishers = {
            "odom": node.create_publisher(Odometry, robot.topics.odom, odometry_qos),
            "camera_info": node.create_publisher(CameraInfo, robot.topics.camera_info, 10),
            "image": node.create_publisher(Image, robot.topics.image, 2),
            "scan": node.create_publisher(LaserScan, robot.topics.scan, LATEST_ONLY_QOS),
        }
        # From Jazzy, a TurtleBot4 both takes TwistStamped and always runs the republisher.
        self.hazards = Create3Hazards(has_republisher=stamped) if behavior.is_create3 else TurtleBot3Hazards()
        self._hazard_topics = self.hazards.get_topics()
        for key, (message_type, topic) in self._hazard_topics.items():
            self._publishers[key] = node.create_publisher(message_type, topic, qos_profile_sensor_data)
        node.create_subscription(TwistStamped if stamped else Twist, robot.topics.cmd_vel, self._on_command, 10)

    def tick(self) -> None:
        if (now := time.monotonic()) < self._next_tick_time:
            return
        self._tick_count += 1
        self._next_tick_time = max(self._next_tick_time + TICK_S, now)
        if self.received_commands and now - self.received_commands[-1][0] > self._behavior.command_timeout_s:
            self.command = STOP
        stamp = conversions.get_time(self.node)
        base = self.simulator.base
        base.command = self.hazards.limit_command(self.command, base)
        base.tick()
        self.simulator.time += TICK_S
        self._publish("odom", make_odometry_message(base, stamp, self._prefix))
        if self._hazard_topics:
            header = conversions.make_header(stamp, f"{self._prefix}base_link")
            for key, message in self.hazards.create_messages(base, header).items():
                self._publish(key, message)
        if self._tick_count % 2:
            header = conversions.make_header(stamp, f"{self._prefix}camera")
            # DepthAI's CameraInfo ignores the center crop: fx is 197 for a TurtleBot4's image, whose true fx is 350.
            intrinsics = self.simulator.camera.intrinsics
            crop_factor = self.simulator.camera.mount.get_crop_factor(intrinsics.width, intrinsics.height)
            info = conversions.make_camera_info_message(intrinsics.zoom(1 / crop_factor), header)
            self._publish("camera_info", info if self._behavior.is_calibrated else CameraInfo(header=header))
            self._publish("image", conversions.make_image_message(self.simulator.capture(), header))
        if self._lidar and not self._tick_count % self._behavior.ticks_per_scan:
            self._publish("scan", make_scan_message(base, self._lidar, stamp, self._prefix))

    def remove_publisher(self, topic: str) -> None:
        self.node.destroy_publisher(self._publishers.pop(topic))

    def _publish(self, topic: str, message: Any) -> None:
        if topic in self.faults:
            message = self.faults[topic](message)
        if message is not None and topic in self._publishers:
            self._publishers[topic].publish(message)

    def _on_command(self, message: Twist | TwistStamped) -> None:
        twist = getattr(message, "twist", message)
        step = self._behavior.command_resolution
        self.command = Velocity(int(twist.linear.x / step) * step, int(twist.angular.z / step) * step)
        self.received_commands.append((time.monotonic(), Velocity(twist.linear.x, twist.angular.z)))


class FakeRobotRun(LiveRun):
    backend: FakeRobot

    def __init__(
        self, stack: ExitStack, launch: LaunchParameters, log_directory: Path, backend: FakeRobot, plan: FloorPlan
    ) -> None:
        ground_truth = GroundTruthMap(plan.rasterize_occupancy(launch.robot.height), launch.robot)
        super().__init__(backend.node, backend, ground_truth, launch.robot.limits.speed)
        self._stack = stack
        self._launch = launch
        self._log_directory = log_directory

    def start_process(self, verb: str, program: list[str] | None = None) -> None:
        """`verb` is "node" or "watchdog". `program` replaces `python -m memory_nav`."""
        remappings = [*self._launch.remappings, ("__ns", self.client.node.get_namespace())]
        arguments = make_ros_arguments(self._launch.parameters if verb == "node" else {}, remappings)
        log = self._stack.enter_context(open_log(self._log_directory, verb))
        command = [*(program or make_python_command("memory_nav")), verb, *arguments]
        self.processes[verb] = self._stack.enter_context(run_process(command, log))

    def start_node_and_watchdog(self, node_program: list[str] | None = None) -> None:
        self.start_process("watchdog")
        self.start_process("node", node_program)
        self.wait_until_ready()


@contextmanager
def open_fake_robot_run(
    launch_arguments: dict[str, str],
    plan: FloorPlan,
    start: Pose,
    rng: Generator,
    log_directory: Path,
    stamped: bool,
    join: bool = False,
) -> Iterator[FakeRobotRun]:
    """`launch_arguments` are those of robot.launch.py. Only the robot is running at first."""
    launch = resolve_launch_parameters({"memory_file": "none"} | launch_arguments)  # never the real robot's file
    behavior = TURTLEBOT4 if launch_arguments.get("robot", "").startswith("turtlebot4") else TURTLEBOT3
    with open_local_node(join, launch_arguments.get("namespace", "")) as node, ExitStack() as stack:
        backend = FakeRobot(node, Simulator(plan, launch.robot, start, rng), launch.robot, behavior, stamped)
        yield FakeRobotRun(stack, launch, log_directory, backend, plan)
