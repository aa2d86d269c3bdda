"""Plays a bag's camera, odometry and goals to a live node, in the player's own namespace. It plays no command.

python -m memory_nav.harness.bag_player BAG [--robot NAME] [--rate FACTOR] [--image TOPIC ...] [--ros-args ...]
"""

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

import rclpy
from geometry_msgs.msg import PoseStamped, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from memory_nav.bags import recording
from memory_nav.bags.recording import open_recording
from memory_nav.core.cli_support import add_topic_options, get_selected_topics, run_with_error_handling
from memory_nav.core.errors import UserError
from memory_nav.core.robot_profile import load_profile
from memory_nav.ros.conversions import make_camera_info_message, make_header, make_image_message, make_pose_message

_START_TIME_S = 10.0  # not zero, which ROS treats as no clock


class BagPlayer:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._clock_publisher = node.create_publisher(Clock, "clock", 10)
        self._odometry_publisher = node.create_publisher(Odometry, "odom", 10)
        self._info_publisher = node.create_publisher(CameraInfo, "camera/camera_info", 10)
        self._image_publisher = node.create_publisher(Image, "camera/image_raw", 2)
        self._goal_publisher = node.create_publisher(PoseStamped, "goal_pose", 10)
        # The navigation node waits for a subscriber to its commands.
        self._command_topic = node.create_subscription(TwistStamped, "cmd_vel", lambda _: None, 1).topic_name

    def is_connected(self) -> bool:
        return bool(self._goal_publisher.get_subscription_count() and self._node.count_publishers(self._command_topic))

    def publish_event(self, now: float, event: recording.Event) -> None:
        """`now` is in seconds from the start of the bag."""
        current_header = make_header(_START_TIME_S + now, "odom")
        self._clock_publisher.publish(Clock(clock=current_header.stamp))
        if isinstance(event, recording.OdometryEvent):
            odometry = Odometry(header=make_header(_START_TIME_S + event.stamp, "odom"), child_frame_id="base_link")
            odometry.pose.pose = make_pose_message(event.pose)
            self._odometry_publisher.publish(odometry)
        elif isinstance(event, recording.ImageEvent):
            with suppress(ValueError):  # the recording counts unreadable images
                _, rgb, intrinsics = event.decode_frame()
                header = make_header(_START_TIME_S + event.stamp, "camera")
                self._info_publisher.publish(make_camera_info_message(intrinsics, header))
                self._image_publisher.publish(make_image_message(rgb, header))
        elif isinstance(event, recording.GoalEvent):
            goal = PoseStamped(header=current_header, pose=make_pose_message(event.pose))
            goal.pose.orientation.w *= event.has_heading
            self._goal_publisher.publish(goal)


def play_bag(options: argparse.Namespace) -> int:
    if not 0.05 <= options.rate <= 10:
        raise UserError(f"--rate must be from 0.05 to 10, got {options.rate:g}")
    with open_recording(options.bag.expanduser(), get_selected_topics(options), load_profile(options.robot)) as source:
        rclpy.init(args=["--ros-args", *options.ros_args], signal_handler_options=SignalHandlerOptions.NO)
        player = BagPlayer(node := Node("bag_player"))
        if node.get_namespace() == "/":
            raise UserError("the namespace must not be '/', where a real robot may subscribe; use replay.launch.py")
        node.get_logger().info("waiting for the node")
        while not player.is_connected():
            time.sleep(0.1)
        time.sleep(1.0)  # for DDS to match the sensor topics too
        node.get_logger().info(f"playing {source.duration:.0f} s")
        start_time = time.monotonic()
        for now, event in source.iterate_events():
            time.sleep(max(start_time + now / options.rate - time.monotonic(), 0))
            player.publish_event(now, event)
        for warning in source.bag.data_loss_warnings:
            node.get_logger().warning(warning)
        for (topic, cause), count in source.unreadable_counts.items():
            node.get_logger().warning(f"{count} messages on {topic}: {cause}")
        node.get_logger().info("the bag has ended")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description="Play a bag to a live node.")
    parser.add_argument("bag", type=Path)
    parser.add_argument("--robot", default="waffle_pi")
    parser.add_argument("--rate", type=float, default=1.0)
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[])
    add_topic_options(parser)
    return play_bag(parser.parse_args())


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main, interrupt_status=0))
