"""A Create 3's and a TurtleBot3's hazard signals, each where its message package is installed."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from memory_nav.control.hazard_monitor import SIGNAL_TIMEOUT_S
from memory_nav.core.sensor_data import Hazard, HazardType
from memory_nav.ros.fallback_subscription import FallbackSubscription, Source

_PACKAGE_BY_TOPIC = {"hazard_detection": "irobot_create_msgs", "sensor_state": "turtlebot3_msgs"}
# A TurtleBot4 that runs create3_republisher has its base in this namespace, and by default republishes no hazard.
_CREATE3_NAMESPACE = "_do_not_use"
# A bump may last a few messages only, which must stay queued while a frame is processed.
_QOS = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)
# By frame id, from the Create 3's description: the center of each bumper zone, and each sensor's position.
_BEARING_DEGREES = {
    "bump_left": 72.0,
    "bump_front_left": 36.0,
    "bump_front_right": -36.0,
    "bump_right": -72.0,
    "cliff_side_left": 67.5,
    "cliff_front_left": 15.7,
    "cliff_front_right": -15.7,
    "cliff_side_right": -67.5,
}

Converter = Callable[[Any], list[Hazard]]


def _convert_detections(message: Any) -> list[Hazard]:
    """Converts a HazardDetectionVector, except STALL, which has no bearing, and OBJECT_PROXIMITY: not a contact."""
    hazards = []
    wheel_drop_bearings = set()
    for detection in message.detections:
        frame = detection.header.frame_id.rpartition("/")[2]
        bearing = math.radians(_BEARING_DEGREES.get(frame, 0.0))
        if detection.type == detection.BUMP:
            hazards.append(Hazard(HazardType.BUMP, bearing))
        elif detection.type == detection.CLIFF:
            hazards.append(Hazard(HazardType.CLIFF, bearing))
        elif detection.type == detection.BACKUP_LIMIT:
            hazards.append(Hazard(HazardType.BACKUP_LIMIT, math.pi))
        elif detection.type == detection.WHEEL_DROP:
            wheel_drop_bearings.add(math.pi / 2 if "left" in frame else -math.pi / 2)
    if len(wheel_drop_bearings) == 2:
        return [*hazards, Hazard(HazardType.KIDNAP)]
    return hazards + [Hazard(HazardType.CLIFF, bearing) for bearing in wheel_drop_bearings]


def _convert_sensor_state(message: Any) -> list[Hazard]:
    """The TurtleBot3's driver sends bumper = 0 unless its `sensors.bumper_1` or `bumper_2` parameter is set."""
    bearings = {message.BUMPER_FORWARD: 0.0, message.BUMPER_BACKWARD: math.pi}
    return [Hazard(HazardType.BUMP, bearing) for bit, bearing in bearings.items() if message.bumper & bit]


def _find_signals(convert_detections: Converter) -> Iterator[tuple[type, str, str, Converter]]:
    """Yields the message type, the topic, the fallback namespace and the converter."""
    if find_spec("irobot_create_msgs"):
        from irobot_create_msgs.msg import HazardDetectionVector, KidnapStatus, SlipStatus

        slip = [Hazard(HazardType.SLIP)]
        kidnap = [Hazard(HazardType.KIDNAP)]
        yield HazardDetectionVector, "hazard_detection", _CREATE3_NAMESPACE, convert_detections
        yield SlipStatus, "slip_status", _CREATE3_NAMESPACE, lambda status: slip if status.is_slipping else []
        yield KidnapStatus, "kidnap_status", _CREATE3_NAMESPACE, lambda status: kidnap if status.is_kidnapped else []
    if find_spec("turtlebot3_msgs"):
        from turtlebot3_msgs.msg import SensorState

        yield SensorState, "sensor_state", "", _convert_sensor_state


class HazardSubscribers:
    """On every message, `on_hazards` gets all hazards that are active on any topic.

    Each topic expires separately here, so that a silent one cannot latch a hazard while the others still publish.
    HazardMonitor expires the merged set, which covers all topics being silent.
    """

    def __init__(
        self, node: Node, on_hazards: Callable[[list[Hazard]], None], get_commanded_speed: Callable[[], float]
    ) -> None:
        self._node = node
        self._on_hazards = on_hazards
        self._get_commanded_speed = get_commanded_speed
        self._stall: list[Hazard] = []
        self._latest: dict[str, tuple[float, list[Hazard]]] = {}  # the arrival time and the hazards, by topic
        self._subscriptions = []
        for message_type, topic, namespace, convert in _find_signals(self._convert_detections_and_stall):
            primary = self._create_source(message_type, topic, convert)
            fallback = self._create_source(message_type, f"{namespace}/{topic}", convert) if namespace else None
            self._subscriptions.append(FallbackSubscription(node, primary, fallback, _QOS))

    def get_live_topics(self) -> list[str]:
        cutoff_time = time.monotonic() - SIGNAL_TIMEOUT_S
        return sorted(topic for topic, (received_at, _) in self._latest.items() if received_at >= cutoff_time)

    def get_active_hazards(self) -> list[Hazard]:
        hazards = dict.fromkeys(hazard for topic in self.get_live_topics() for hazard in self._latest[topic][1])
        # A lifted robot's cliff sensors trigger too, which is no evidence of a cliff.
        kidnap = Hazard(HazardType.KIDNAP)
        return [kidnap] if kidnap in hazards else list(hazards)

    def describe_missing_signals(self) -> str:
        """The likely cause of receiving no signal, and the remedy."""
        if self._latest:
            return f"{', '.join(sorted(self._latest))} timed out; restart the base's driver"
        topics = [
            self._node.resolve_topic_name(topic) + ("" if find_spec(package) else f" (install {package})")
            for topic, package in _PACKAGE_BY_TOPIC.items()
        ]
        return f"a Create 3 or TurtleBot3 base publishes them on {' or '.join(topics)}"

    def match_publishers(self) -> None:
        for subscription in self._subscriptions:
            subscription.match_publishers()

    def close(self) -> None:
        for subscription in self._subscriptions:
            subscription.close()

    def _convert_detections_and_stall(self, message: Any) -> list[Hazard]:
        """A stall is a contact in the direction in which the robot was driving when it began."""
        if not any(detection.type == detection.STALL for detection in message.detections):
            self._stall = []
        elif not self._stall:
            speed = self._get_commanded_speed()
            self._stall = [Hazard(HazardType.BUMP, 0.0 if speed > 0 else math.pi) if speed else Hazard(HazardType.SLIP)]
        return _convert_detections(message) + self._stall

    def _create_source(self, message_type: type, topic: str, convert: Converter) -> Source:
        resolved_topic = self._node.resolve_topic_name(topic)
        return Source(message_type, resolved_topic, partial(self._on_message, resolved_topic, convert))

    def _on_message(self, topic: str, convert: Converter, message: Any) -> None:
        self._latest[topic] = time.monotonic(), convert(message)
        self._on_hazards(self.get_active_hazards())
