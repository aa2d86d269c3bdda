"""A Python client of the navigation node's topics and services."""

import array

import cv2
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.node import Node
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from memory_nav.core.geometry import Pose
from memory_nav.core.status import State, Status
from memory_nav.ros.conversions import read_location_markers
from memory_nav.ros.interfaces import IMAGE_GOAL_TOPICS, LATCHED_QOS, NAME_TOPICS, SERVICES, SaveStatus, read_key_values


class NavigatorClient:
    """The attributes follow the node's messages while the caller spins `node`."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.status: Status | None = None
        self.goal_count = 0
        self.is_lost = False
        self.named_locations: dict[str, Pose | None] = {}  # in the odom frame; None while the robot is lost
        self.save_status = SaveStatus()
        self._has_received_locations = False
        self._service_clients = {name: node.create_client(Trigger, name) for name in SERVICES}
        self._publishers = {topic: node.create_publisher(String, topic, 10) for topic in NAME_TOPICS}
        for topic in IMAGE_GOAL_TOPICS.values():
            self._publishers[topic] = node.create_publisher(CompressedImage, f"{topic}/compressed", 1)
        node.create_subscription(DiagnosticStatus, "memory_nav/status", self._on_status, LATCHED_QOS)
        node.create_subscription(MarkerArray, "memory_nav/places", self._on_locations, LATCHED_QOS)

    def is_connected(self) -> bool:
        return (
            self.status is not None
            and self._has_received_locations
            and all(client.service_is_ready() for client in self._service_clients.values())
            and all(publisher.get_subscription_count() for publisher in self._publishers.values())
        )

    def call_service(self, service: str) -> Future:
        return self._service_clients[service].call_async(Trigger.Request())

    def send_name(self, topic: str, name: str) -> None:
        self._publishers[topic].publish(String(data=name))

    def send_goal_image(self, rgb: np.ndarray, search: bool = False) -> None:
        """`rgb`: (height, width, 3) uint8. With `search`, the robot explores for an image that its map lacks."""
        data = array.array("B", cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())
        self._publishers[IMAGE_GOAL_TOPICS[search]].publish(CompressedImage(format="png", data=data))

    def _on_status(self, message: DiagnosticStatus) -> None:
        fields = read_key_values(message)
        self.status = Status(State(fields["state"]), fields["reason"])
        self.goal_count = int(fields["goals"])
        self.is_lost = fields["lost"] == "true"
        self.save_status = SaveStatus(fields["save_error"], int(fields["name_edits"]), fields["name_error"])

    def _on_locations(self, message: MarkerArray) -> None:
        self.named_locations = read_location_markers(message)
        self._has_received_locations = True
