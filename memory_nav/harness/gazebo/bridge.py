"""A minimal replacement for ros_gz_bridge that reads the same YAML.

python -m memory_nav.harness.gazebo.bridge [BRIDGE.yaml]
"""

import array
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, LaserScan
from std_msgs.msg import Header

from memory_nav.core import config_loader
from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.harness.gazebo import bindings

_MAX_RATE_HZ = 200  # a world with a 1 ms step would flood Python with clock ticks


@dataclass(frozen=True)
class TopicBridge:
    ros_topic_name: str
    gz_topic_name: str
    ros_type_name: str
    gz_type_name: str
    direction: str


def _get_header_field(header: Any, key: str) -> str:
    return next((entry.value[0] for entry in header.data if entry.key == key), "")


def _convert_header(header: Any) -> Header:
    frame_id = _get_header_field(header, "frame_id").replace("::", "/")
    return Header(stamp=Time(sec=header.stamp.sec, nanosec=header.stamp.nsec), frame_id=frame_id)


def _copy_fields(source: Any, target: Any, fields: Iterable[str] = "xyz") -> None:
    for field in fields:
        setattr(target, field, getattr(source, field))


def _convert_clock(clock: Any) -> Clock:
    return Clock(clock=Time(sec=clock.sim.sec, nanosec=clock.sim.nsec))


def _convert_image(image: Any) -> Image:
    pixel_format = image.pixel_format_type
    encoding = (
        "rgb8" if pixel_format == bindings.image_pb2.RGB_INT8 else bindings.image_pb2.PixelFormatType.Name(pixel_format)
    )
    message = Image(header=_convert_header(image.header), encoding=encoding, data=array.array("B", image.data))
    _copy_fields(image, message, ("width", "height", "step"))
    return message


def _convert_camera_info(info: Any) -> CameraInfo:
    message = CameraInfo(header=_convert_header(info.header), distortion_model="plumb_bob")
    _copy_fields(info, message, ("width", "height"))
    matrices = info.distortion.k, info.intrinsics.k, info.projection.p, info.rectification_matrix
    message.d, message.k, message.p, message.r = map(list, matrices)
    return message


def _convert_odometry(odometry: Any) -> Odometry:
    child_frame_id = _get_header_field(odometry.header, "child_frame_id")
    message = Odometry(header=_convert_header(odometry.header), child_frame_id=child_frame_id)
    _copy_fields(odometry.pose.position, message.pose.pose.position)
    _copy_fields(odometry.pose.orientation, message.pose.pose.orientation, "wxyz")
    _copy_fields(odometry.twist.linear, message.twist.twist.linear)
    _copy_fields(odometry.twist.angular, message.twist.twist.angular)
    return message


def _convert_scan(scan: Any) -> LaserScan:
    message = LaserScan(header=_convert_header(scan.header), angle_increment=scan.angle_step, ranges=list(scan.ranges))
    _copy_fields(scan, message, ("angle_min", "angle_max", "range_min", "range_max"))
    return message


def _convert_twist(twist: Twist) -> Any:
    message = bindings.twist_pb2.Twist()
    _copy_fields(twist.linear, message.linear)
    _copy_fields(twist.angular, message.angular)
    return message


CONVERTERS: dict[tuple[str, str, str], tuple[type, type, Callable[[Any], Any]]] = {
    ("rosgraph_msgs/msg/Clock", "gz.msgs.Clock", "GZ_TO_ROS"): (Clock, bindings.clock_pb2.Clock, _convert_clock),
    ("sensor_msgs/msg/Image", "gz.msgs.Image", "GZ_TO_ROS"): (Image, bindings.image_pb2.Image, _convert_image),
    ("sensor_msgs/msg/CameraInfo", "gz.msgs.CameraInfo", "GZ_TO_ROS"): (
        CameraInfo,
        bindings.camera_info_pb2.CameraInfo,
        _convert_camera_info,
    ),
    ("nav_msgs/msg/Odometry", "gz.msgs.Odometry", "GZ_TO_ROS"): (
        Odometry,
        bindings.odometry_pb2.Odometry,
        _convert_odometry,
    ),
    ("sensor_msgs/msg/LaserScan", "gz.msgs.LaserScan", "GZ_TO_ROS"): (
        LaserScan,
        bindings.laserscan_pb2.LaserScan,
        _convert_scan,
    ),
    ("geometry_msgs/msg/Twist", "gz.msgs.Twist", "ROS_TO_GZ"): (Twist, bindings.twist_pb2.Twist, _convert_twist),
}


def _connect_topic(bridge: TopicBridge, ros_node: Node, gz_node: Any) -> None:
    key = bridge.ros_type_name, bridge.gz_type_name, bridge.direction
    if key not in CONVERTERS:
        cause = f"{bridge.ros_type_name} {bridge.direction} needs ros_gz_bridge"
        ros_node.get_logger().warning(f"{bridge.ros_topic_name} is not bridged: {cause}")
        return
    ros_type, gz_type, convert = CONVERTERS[key]

    def forward_message(message: Any) -> None:
        publisher.publish(convert(message))

    if bridge.direction == "GZ_TO_ROS":
        publisher = ros_node.create_publisher(ros_type, bridge.ros_topic_name, 10)
        options = bindings.transport.SubscribeOptions()
        options.msgs_per_sec = _MAX_RATE_HZ
        gz_node.subscribe(gz_type, bridge.gz_topic_name, forward_message, options)
    else:
        publisher = gz_node.advertise(bridge.gz_topic_name, gz_type)
        ros_node.create_subscription(ros_type, bridge.ros_topic_name, forward_message, 10)


def run_bridge(path: Path) -> int:
    bridges = config_loader.parse_config(tuple[TopicBridge, ...], config_loader.read_yaml(path), str(path))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    ros_node = Node("gazebo_bridge")
    gz_node = bindings.transport.Node()
    try:
        for bridge in bridges:
            _connect_topic(bridge, ros_node, gz_node)
        executor = rclpy.get_global_executor()
        executor.add_node(ros_node)
        while True:
            executor.spin_once(timeout_sec=0.2)
    finally:
        for topic in gz_node.subscribed_topics():
            gz_node.unsubscribe(topic)
        time.sleep(0.2)  # a callback that runs during interpreter shutdown would abort the process


if __name__ == "__main__":
    config_path = Path(sys.argv[1]) if sys.argv[1:] else CONFIG_DIRECTORY / "bridge.yaml"
    sys.exit(run_with_error_handling(lambda: run_bridge(config_path), interrupt_status=0))
