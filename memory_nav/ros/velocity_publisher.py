"""The node's only output to the base: velocity commands, with a timeout."""

import math
import threading
import time

from rclpy.node import Node

from memory_nav.core.geometry import STOP, Velocity
from memory_nav.ros.conversions import get_time
from memory_nav.ros.velocity_messages import CMD_VEL_TOPIC, CMD_VEL_TYPES, CmdVelPublisher
from memory_nav.ros.watchdog import HeartbeatPublisher

_STOP_REPEAT_DURATION_S = 0.5
_TIMEOUT_CHECK_PERIOD_S = 0.02


class VelocityPublisher:
    """It publishes nothing while idle, so that teleoperation works.

    A TurtleBot3 holds its last command indefinitely. So a separate thread, which slow inference cannot block,
    stops the base when a command outlives its inputs or none has been submitted for `timeout` seconds.
    """

    def __init__(self, node: Node, cmd_vel_type: str, timeout: float) -> None:
        self.cmd_vel = CmdVelPublisher(node)
        self.heartbeat = HeartbeatPublisher(node)
        self.last_command = STOP
        self._node = node
        self._timeout = timeout
        self._forced_type = cmd_vel_type if cmd_vel_type in CMD_VEL_TYPES else ""
        self.cmd_vel.set_type(self._forced_type)
        self._lock = threading.Lock()
        self._submitted_at = self._moved_at = self._expiry_time = -math.inf
        self._close_event = threading.Event()
        self._timeout_thread = threading.Thread(target=self._stop_on_timeout, daemon=True)
        self._timeout_thread.start()

    def match_subscribers(self, is_base_running: bool = False) -> str:
        """Adopts the subscribers' message type. Returns why commands would not arrive, or an empty string.

        A Discovery Server reports a topic's subscribers, of any type, only to a client with an endpoint on it. So a
        running base that seems not to subscribe gets a provisional publisher. Created any earlier, that could make
        a recorder subscribe with the wrong type.
        """
        if not (types := self.cmd_vel.get_subscriber_types()):
            if is_base_running and not self.cmd_vel.type_name:
                with self._lock:
                    self.cmd_vel.set_type("twist")
            remedy = "start the base's driver, or correct the namespace or the cmd_vel topic"
            return f"nothing subscribes to {self._node.resolve_topic_name(CMD_VEL_TOPIC)}; {remedy}"
        if self._forced_type in types:
            return ""
        if self._forced_type:
            class_name = CMD_VEL_TYPES[self._forced_type].__name__
            return f"nothing subscribes to cmd_vel as {class_name}; set cmd_vel_type to {min(types)}"
        if len(types) > 1:
            return "cmd_vel has both Twist and TwistStamped subscribers; set cmd_vel_type to the base's"
        with self._lock:
            self.cmd_vel.set_type(types.pop())
        return ""

    def submit_command(self, command: Velocity, force_publish: bool, expiry_time: float = math.inf) -> None:
        """Publishes `command` if it has changed or is forced. A stop is repeated briefly, in case a message is lost.

        The base is stopped at `expiry_time`, in seconds on the node's clock.
        """
        with self._lock:
            self._submitted_at = time.monotonic()
            self._expiry_time = expiry_time
            if self._is_expired():
                command = STOP
            if self.last_command != STOP:
                self._moved_at = self._submitted_at
            is_stopping = self._submitted_at - self._moved_at < _STOP_REPEAT_DURATION_S
            # The heartbeat is first, so that the watchdog is armed before any nonzero command.
            self.heartbeat.publish_heartbeat(self.cmd_vel, is_moving=command != STOP or self.last_command != STOP)
            if force_publish or command != self.last_command or (command == STOP and is_stopping):
                self._publish_command(command)

    def close(self) -> None:
        """Stops the base, and waits for its acknowledgment."""
        self._close_event.set()
        self._timeout_thread.join()
        self.submit_command(STOP, force_publish=False)
        self.cmd_vel.close()
        self.heartbeat.close()

    def _publish_command(self, command: Velocity) -> None:
        self.last_command = command
        self.cmd_vel.publish(command)

    def _is_expired(self) -> bool:
        return time.monotonic() - self._submitted_at > self._timeout or get_time(self._node) > self._expiry_time

    def _stop_on_timeout(self) -> None:
        while not self._close_event.wait(_TIMEOUT_CHECK_PERIOD_S):
            with self._lock:
                if self.last_command != STOP and self._is_expired():
                    self._moved_at = time.monotonic()
                    self._publish_command(STOP)
