"""Subscribes to the image, odometry and scan topics, and passes their data to a Navigator."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, LaserScan
from std_msgs.msg import Header

from memory_nav.control.laser_scan_source import NO_LIDAR_REMEDY
from memory_nav.core.message_conversion import read_pose
from memory_nav.core.status import ReasonCode, Status
from memory_nav.navigation.navigator import Navigator
from memory_nav.ros.conversions import get_time, read_frame, stamp_to_seconds
from memory_nav.ros.fallback_subscription import FallbackSubscription, Source
from memory_nav.ros.interfaces import LATEST_ONLY_QOS

_RATE_WINDOW_S = 2.0


class TopicMonitor:
    """The message rate (Hz) and message age (s) of one topic."""

    def __init__(self, node: Node, topic: str) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.age: float | None = None  # of the latest message on arrival, by the node's clock
        self._node = node
        self._arrival_times: deque[float] = deque(maxlen=1000)

    @property
    def rate(self) -> float:
        window_start = time.monotonic() - _RATE_WINDOW_S
        return sum(arrival_time > window_start for arrival_time in self._arrival_times) / _RATE_WINDOW_S

    def record_message(self, header: Header) -> None:
        self.age = get_time(self._node) - stamp_to_seconds(header.stamp)
        self._arrival_times.append(time.monotonic())


class SensorSubscribers:
    """`on_image` is called after each image message, decodable or not."""

    def __init__(self, node: Node, navigator: Navigator, image_transport: str, on_image: Callable[[], None]) -> None:
        self.odom_frame = "odom"
        self.base_frame = "base_link"
        self.camera_info: CameraInfo | None = None
        self.odometry_monitor = TopicMonitor(node, "odom")
        self.scan_monitor = TopicMonitor(node, "scan")
        self._node = node
        self._navigator = navigator
        self._image_callback = on_image
        # Ready messages are handled in subscription order. A frame needs its odometry and CameraInfo first.
        self._subscriptions = [
            node.create_subscription(Odometry, "odom", self._on_odometry, LATEST_ONLY_QOS),
            node.create_subscription(CameraInfo, "camera/camera_info", self._on_camera_info, LATEST_ONLY_QOS),
        ]
        raw_monitor = TopicMonitor(node, "camera/image_raw")
        self._compressed_monitor = TopicMonitor(node, f"{raw_monitor.topic}/compressed")
        self._primary_monitor = self._compressed_monitor if image_transport == "compressed" else raw_monitor
        self.image_monitor = self._primary_monitor
        raw, compressed = (
            Source(message_type, monitor.topic, partial(self._on_image, monitor))
            for message_type, monitor in ((Image, raw_monitor), (CompressedImage, self._compressed_monitor))
        )
        primary = compressed if image_transport == "compressed" else raw
        fallback = compressed if image_transport == "auto" else None
        self._images = FallbackSubscription(node, primary, fallback, LATEST_ONLY_QOS)
        if navigator.config.lidar_check:
            self._subscriptions.append(node.create_subscription(LaserScan, "scan", self._on_scan, LATEST_ONLY_QOS))

    def match_publishers(self) -> None:
        """Uses one image transport only, as a camera driver compresses images while that topic has a subscriber."""
        self._images.match_publishers()
        self.image_monitor = self._compressed_monitor if self._images.is_using_fallback else self._primary_monitor

    def add_remedy(self, status: Status) -> Status:
        """Extends a missing input's reason with its topic, which the Navigator does not know, and the remedy."""
        remedy = {
            ReasonCode.IMAGE_TIMEOUT: f"the camera's driver publishes {self.image_monitor.topic} at 10 Hz or more",
            ReasonCode.ODOMETRY_TIMEOUT: f"the base's driver publishes {self.odometry_monitor.topic}",
            ReasonCode.SCAN_FAULT: f"the lidar's driver publishes {self.scan_monitor.topic}, or {NO_LIDAR_REMEDY}",
        }.get(status.code)
        return status._replace(reason=f"{status.reason}; check that {remedy}") if remedy else status

    def close(self) -> None:
        self._images.close()
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _on_odometry(self, message: Odometry) -> None:
        self.odometry_monitor.record_message(message.header)
        self.odom_frame = message.header.frame_id.lstrip("/")
        self.base_frame = message.child_frame_id.lstrip("/")
        stamp = stamp_to_seconds(message.header.stamp)
        self._navigator.add_odometry(get_time(self._node), stamp, read_pose(message.pose.pose))

    def _on_camera_info(self, message: CameraInfo) -> None:
        self.camera_info = message

    def _on_image(self, monitor: TopicMonitor, message: Image | CompressedImage) -> None:
        monitor.record_message(message.header)
        try:
            frame = read_frame(message, self.camera_info, self._navigator.robot.camera)
        except ValueError as error:
            self._navigator.reject_frame(str(error))
        else:
            self._navigator.add_frame(frame)
        self._image_callback()

    def _on_scan(self, message: LaserScan) -> None:
        self.scan_monitor.record_message(message.header)
        ranges = np.array(message.ranges, float)
        angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
        # A lidar may have its own clock, so its stamp is not used. The mean age of a range is half the scan time.
        self._navigator.add_scan(get_time(self._node), message.scan_time / 2, angles, ranges, message.range_min)
