"""Conversions between core types and ROS messages, and the node's clocks. Times are in seconds."""

import array
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.timer import Timer
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.core.message_conversion import read_image, read_intrinsics, read_pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.core.sensor_data import CameraFrame

_MARKER_COLOR = ColorRGBA(r=1.0, g=0.55, b=0.0, a=1.0)
_LABEL_HEIGHT_M = 0.4


def stamp_to_seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec * 1e-9


def get_time(node: Node) -> float:
    """The node's clock, which follows /clock with use_sim_time."""
    return node.get_clock().now().nanoseconds * 1e-9


def create_steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Timer:
    """The timer fires even while /clock does not advance."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def make_header(stamp: float, frame: str) -> Header:
    sec, nanosec = divmod(round(stamp * 1e9), 10**9)
    return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=frame)


def make_pose_message(pose: Pose) -> geometry.Pose:
    orientation = geometry.Quaternion(w=math.cos(pose.yaw / 2), z=math.sin(pose.yaw / 2))
    return geometry.Pose(position=geometry.Point(x=float(pose.x), y=float(pose.y)), orientation=orientation)


def make_pose_stamped(pose: Pose, header: Header) -> geometry.PoseStamped:
    return geometry.PoseStamped(header=header, pose=make_pose_message(pose))


def make_image_message(rgb: np.ndarray, header: Header) -> Image:
    """`rgb`: (height, width, 3) uint8."""
    height, width = rgb.shape[:2]
    data = array.array("B", rgb.tobytes())
    return Image(header=header, height=height, width=width, encoding="rgb8", step=3 * width, data=data)


def read_frame(image: Image | CompressedImage, info: CameraInfo | None, mount: CameraMount) -> CameraFrame:
    """Raises ValueError if `image` cannot be decoded, or `info` does not match it."""
    rgb = read_image(image)
    return CameraFrame(stamp_to_seconds(image.header.stamp), rgb, read_intrinsics(info, rgb, mount))


def make_camera_info_message(camera: Intrinsics, header: Header) -> CameraInfo:
    info = CameraInfo(header=header, width=camera.width, height=camera.height, d=list(camera.distortion) or [0.0] * 5)
    info.distortion_model = "equidistant" if camera.fisheye else "rational_polynomial" if info.d[5:] else "plumb_bob"
    info.k = camera.matrix.ravel()
    info.r = np.eye(3).ravel()
    info.p = (camera.matrix @ np.eye(3, 4)).ravel()
    return info


def make_location_markers(locations: dict[str, Pose | None], frame: str) -> MarkerArray:
    """An RViz arrow and label for each named location, whose pose is in `frame`. Clients list the names from them."""
    header = Header(frame_id=frame)  # with no stamp, RViz uses the latest transform
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for index, (name, pose) in enumerate(locations.items()):
        create_marker = partial(Marker, header=header, id=index, color=_MARKER_COLOR)
        arrow = create_marker(ns="headings", type=Marker.ARROW, scale=geometry.Vector3(x=0.35, y=0.06, z=0.06))
        label = create_marker(ns="names", type=Marker.TEXT_VIEW_FACING, scale=geometry.Vector3(z=0.25), text=name)
        for marker in (arrow, label):
            if pose is None:
                marker.action = Marker.DELETE  # listed, but not drawn
            else:
                marker.pose = make_pose_message(pose)
        label.pose.position.z = _LABEL_HEIGHT_M
        markers += [arrow, label]
    return MarkerArray(markers=markers)


def read_location_markers(message: MarkerArray) -> dict[str, Pose | None]:
    labels = (marker for marker in message.markers if marker.text)
    return {label.text: read_pose(label.pose) if label.action == Marker.ADD else None for label in labels}
