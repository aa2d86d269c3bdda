"""The cmd_vel publisher, whose message type can change to match the base's."""

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher

from memory_nav.core.geometry import Velocity

CMD_VEL_TOPIC = "cmd_vel"
CMD_VEL_TYPES: dict[str, type] = {"twist": Twist, "twist_stamped": TwistStamped}


class CmdVelPublisher:
    """It publishes nothing until its type is set, as the base would not receive messages of the wrong type."""

    def __init__(self, node: Node) -> None:
        self.base_frame = "base_link"
        self.type_name = ""
        self._node = node
        self._publisher: Publisher | None = None

    def get_subscriber_types(self) -> set[str]:
        """The keys of CMD_VEL_TYPES that have a subscriber."""
        subscribers = self._node.get_subscriptions_info_by_topic(self._node.resolve_topic_name(CMD_VEL_TOPIC))
        ros_types = {subscriber.topic_type for subscriber in subscribers}
        return {name for name, cls in CMD_VEL_TYPES.items() if f"geometry_msgs/msg/{cls.__name__}" in ros_types}

    def set_type(self, name: str) -> None:
        """`name` is a key of CMD_VEL_TYPES, or empty to stop publishing."""
        if name != self.type_name:
            if self._publisher:
                self._node.destroy_publisher(self._publisher)
            self._publisher = self._node.create_publisher(CMD_VEL_TYPES[name], CMD_VEL_TOPIC, 10) if name else None
            self.type_name = name

    def publish(self, command: Velocity) -> None:
        if self._publisher:
            stamped = TwistStamped()
            stamped.header.stamp = self._node.get_clock().now().to_msg()
            stamped.header.frame_id = self.base_frame
            stamped.twist.linear.x, stamped.twist.angular.z = map(float, command)
            self._publisher.publish(stamped if self._publisher.msg_type is TwistStamped else stamped.twist)

    def close(self) -> None:
        """Waits up to 1 s for the base to acknowledge all messages."""
        if self._publisher:
            self._publisher.wait_for_all_acked(Duration(seconds=1))
        self.set_type("")
