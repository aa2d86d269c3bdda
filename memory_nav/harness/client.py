"""A client of the navigation node with what RViz adds: pose goals, odometry and displayed topics."""

from collections.abc import Callable
from typing import Any

from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.task import Future

from memory_nav.core.geometry import Pose
from memory_nav.core.message_conversion import read_pose
from memory_nav.ros.client import NavigatorClient
from memory_nav.ros.conversions import make_header, make_pose_message
from memory_nav.ros.interfaces import LATEST_ONLY_QOS


class HarnessClient(NavigatorClient):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._odometry: Odometry | None = None
        self._goal_publisher = node.create_publisher(PoseStamped, "goal_pose", 10)
        self._lifecycle_client = node.create_client(ChangeState, "memory_nav/change_state")
        node.create_subscription(Odometry, "odom", self._on_odometry, LATEST_ONLY_QOS)

    @property
    def odometry(self) -> Pose:
        """The robot's latest pose in the odom frame."""
        assert self._odometry is not None
        return read_pose(self._odometry.pose.pose)

    @property
    def is_at_rest(self) -> bool:
        assert self._odometry is not None
        twist = self._odometry.twist.twist
        return abs(twist.linear.x) < 1e-3 and abs(twist.angular.z) < 1e-3

    def is_connected(self) -> bool:
        is_reachable = self._goal_publisher.get_subscription_count() > 0 and self._lifecycle_client.service_is_ready()
        return super().is_connected() and is_reachable and self._odometry is not None

    def send_goal(self, goal: Pose, frame: str = "odom") -> None:
        self._goal_publisher.publish(PoseStamped(header=make_header(0, frame), pose=make_pose_message(goal)))

    def change_state(self, transition: int) -> Future:
        return self._lifecycle_client.call_async(ChangeState.Request(transition=Transition(id=transition)))

    def subscribe_latest(self, message_type: type, topic: str) -> Callable[[], Any]:
        """Returns a function that returns the topic's latest message, or None."""
        latest: dict[str, Any] = {}
        self.node.create_subscription(message_type, topic, lambda message: latest.update(message=message), 1)
        return lambda: latest.get("message")

    def _on_odometry(self, message: Odometry) -> None:
        self._odometry = message
