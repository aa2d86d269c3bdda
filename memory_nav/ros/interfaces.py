"""Names, QoS profiles and fields that the node shares with its clients. It imports no torch, so they start quickly."""

from collections.abc import Mapping
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

SERVICES = ("explore", "locate", "return_home", "cancel", "clear_memory", "emergency_stop", "release_emergency_stop")
NAME_TOPICS = ("name_place", "forget_place", "goal_name")
IMAGE_GOAL_TOPICS = {False: "goal_photo", True: "search_photo"}  # by whether to explore for an unmatched image
LATEST_ONLY_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
INACTIVE_REASON = "the node is not active; activate it with `ros2 lifecycle set`"


class SaveStatus(NamedTuple):
    """The part of the status message that describes the memory file."""

    save_error: str = ""  # why the last save failed
    edit_count: int = 0  # requests to add or remove a named location that were rejected, saved, or failed to save
    edit_error: str = ""  # why the last of them failed


def make_key_values(fields: Mapping[str, object]) -> list[KeyValue]:
    return [KeyValue(key=key, value=str(value)) for key, value in fields.items()]


def read_key_values(message: DiagnosticStatus) -> dict[str, str]:
    return {entry.key: entry.value for entry in message.values}
