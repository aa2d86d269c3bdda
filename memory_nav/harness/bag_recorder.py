"""Records the topics that `replay` needs, as an MCAP bag in simulated time. It does not need rosbag2.

python -m memory_nav.harness.bag_recorder DIRECTORY
"""

import signal
import sys
import threading
from functools import partial
from importlib import import_module
from pathlib import Path

import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from memory_nav.bags.messages import CLOCK, TWIST, Record, get_type_store
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.output_paths import check_output_path
from memory_nav.core.robot_profile import Topics

_TOPICS = ("clock", Topics.image, Topics.camera_info, Topics.odom, Topics.scan, "goal_pose", Topics.cmd_vel)
_QUEUE_DEPTH = 500


def _import_message_class(message_type: str) -> type:
    package, _, name = message_type.rpartition("/")
    return getattr(import_module(package.replace("/", ".")), name)


class BagRecorder:
    def __init__(self, node: Node, writer: Writer) -> None:
        self._node = node
        self._writer = writer
        self._pending_topics = list(_TOPICS)
        self._time_ns = 0
        node.create_timer(0.1, self._subscribe_to_pending_topics)

    def _subscribe_to_pending_topics(self) -> None:
        """Only to those with a publisher, because the node selects the type of cmd_vel from its subscribers."""
        for topic in list(self._pending_topics):
            if publishers := self._node.get_publishers_info_by_topic(name := f"/{topic}"):
                message_type = publishers[0].topic_type
                qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=publishers[0].qos_profile.reliability)
                connection = None
                if message_type != CLOCK:
                    connection = self._writer.add_connection(name, message_type, typestore=get_type_store())
                callback = partial(self._write_message, topic, message_type, connection)
                self._node.create_subscription(_import_message_class(message_type), name, callback, qos, raw=True)
                self._pending_topics.remove(topic)

    def _write_message(self, topic: str, message_type: str, connection: Connection | None, data: bytes) -> None:
        # A message can arrive before its clock tick, and its log time must not precede its stamp.
        if message_type != TWIST and topic != "goal_pose":
            self._time_ns = max(self._time_ns, Record(topic, message_type, "cdr", 0, data).read_stamp())
        if connection and self._time_ns:
            self._writer.write(connection, self._time_ns, data)


def record_bag(directory: Path) -> int:
    check_output_path(directory)
    shutdown_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):  # a signal must not interrupt a write
        signal.signal(signal_number, lambda *_: shutdown_event.set())
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    with Writer(directory, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        BagRecorder(node := Node("recorder"), writer)
        (executor := rclpy.get_global_executor()).add_node(node)
        while not shutdown_event.is_set():
            executor.spin_once(timeout_sec=0.1)
    return 0


if __name__ == "__main__":
    sys.exit(run_with_error_handling(lambda: record_bag(Path(sys.argv[1]).expanduser())))
