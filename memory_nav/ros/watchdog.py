"""A small process that stops the base when the node hangs or is killed.

It subscribes to the node's heartbeat and not to cmd_vel, so that it never stops a robot under teleoperation,
and is never mistaken for the base.
"""

import math
import time

import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node

from memory_nav.core.geometry import STOP
from memory_nav.ros.context import open_ros_context
from memory_nav.ros.interfaces import make_key_values, read_key_values
from memory_nav.ros.velocity_messages import CMD_VEL_TYPES, CmdVelPublisher

_HEARTBEAT_TOPIC = "memory_nav/heartbeat"
_HEARTBEAT_TIMEOUT_S = 0.3
_STOP_REPEAT_DURATION_S = 1.0
_STOP_REPEAT_PERIOD_S = 0.05
_UPDATE_PERIOD_S = 0.02


class HeartbeatPublisher:
    """Runs in the navigation node. A heartbeat arms or disarms the watchdog, and gives it the cmd_vel type."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticStatus, _HEARTBEAT_TOPIC, 1)

    @property
    def has_subscriber(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish_heartbeat(self, cmd_vel: CmdVelPublisher, is_moving: bool) -> None:
        fields = {"moving": is_moving, "cmd_vel_type": cmd_vel.type_name, "base_frame": cmd_vel.base_frame}
        self._publisher.publish(DiagnosticStatus(values=make_key_values(fields)))

    def close(self) -> None:
        self._node.destroy_publisher(self._publisher)


class Watchdog:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._cmd_vel = CmdVelPublisher(node)
        self._deadline = math.inf  # finite while armed
        self._repeat_stop_until = self._published_at = -math.inf
        node.create_subscription(DiagnosticStatus, _HEARTBEAT_TOPIC, self._on_heartbeat, 1)

    def update(self) -> None:
        now = time.monotonic()
        if now > self._deadline:
            self._stop_base(f"no heartbeat for {_HEARTBEAT_TIMEOUT_S:g} s while the robot was moving")
        if now < self._repeat_stop_until and now - self._published_at >= _STOP_REPEAT_PERIOD_S:
            self._published_at = now
            self._cmd_vel.publish(STOP)

    def close(self) -> None:
        """A launch file terminates the watchdog as soon as the node dies, which may be before the timeout."""
        if math.isfinite(self._deadline):
            self._stop_base("the watchdog is exiting while the robot is moving")
        while time.monotonic() < self._repeat_stop_until:
            self.update()
            time.sleep(_UPDATE_PERIOD_S)
        self._cmd_vel.close()

    def _stop_base(self, cause: str) -> None:
        self._deadline = math.inf
        self._repeat_stop_until = time.monotonic() + _STOP_REPEAT_DURATION_S
        self._cmd_vel.publish(STOP)
        self._node.get_logger().warning(f"stopped the base: {cause}")

    def _on_heartbeat(self, message: DiagnosticStatus) -> None:
        fields = read_key_values(message)
        if fields.get("cmd_vel_type") in CMD_VEL_TYPES:
            self._cmd_vel.set_type(fields["cmd_vel_type"])
            self._cmd_vel.base_frame = fields.get("base_frame", "")
        if fields.get("moving") == str(True):
            self._deadline = time.monotonic() + _HEARTBEAT_TIMEOUT_S
            self._repeat_stop_until = -math.inf
        else:
            self._deadline = math.inf


def run_watchdog(ros_args: list[str]) -> int:
    with open_ros_context(ros_args) as shutdown_event:
        node = Node("memory_nav_watchdog")
        watchdog = Watchdog(node)
        try:
            while not shutdown_event.is_set():
                rclpy.spin_once(node, timeout_sec=_UPDATE_PERIOD_S)
                watchdog.update()
        finally:
            watchdog.close()
            node.destroy_node()
    return 0
