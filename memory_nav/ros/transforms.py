"""The latest TF tree, including this node's map -> odom. Without tf2_msgs, it has no transforms."""

from collections import deque
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs import msg as geometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from transforms3d.affines import compose
from transforms3d.quaternions import quat2mat

from memory_nav.core.geometry import Pose
from memory_nav.ros.conversions import get_time, make_header, make_pose_message

TRANSFORM_TIMEOUT_S = 3.0  # for a dynamic transform; the slowest localizers publish at 1 Hz
_TRANSFORM_TOLERANCE_S = 0.5  # the stamp is post-dated, as in AMCL, so that a lookup at the current time never waits
_QOS_BY_TOPIC = {
    "/tf": QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT),
    "/tf_static": QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


def _make_matrix(translation: geometry.Vector3 | geometry.Point, rotation: geometry.Quaternion) -> np.ndarray:
    rotation_matrix = quat2mat((rotation.w, rotation.x, rotation.y, rotation.z))
    return compose((translation.x, translation.y, translation.z), rotation_matrix, np.ones(3))


def get_map_frame(odom_frame: str) -> str:
    """The map frame with the prefix of `odom_frame`."""
    prefix, slash, _ = odom_frame.rpartition("/")
    return f"{prefix}{slash}map"


class TransformBuffer:
    def __init__(self, node: Node, publish_tf: bool) -> None:
        self.is_available = find_spec("tf2_msgs") is not None
        self._node = node
        self._is_publishing_enabled = publish_tf
        self._received_at: dict[str, float] = {}  # of each dynamic transform, by child frame, on the node's clock
        self._external: dict[str, geometry.TransformStamped] = {}  # from other nodes, by child frame
        self._own: dict[str, geometry.TransformStamped] = {}  # by child frame
        self._published: deque[geometry.TransformStamped] = deque(maxlen=2 * _QOS_BY_TOPIC["/tf"].depth)
        self._publisher = None
        if self.is_available:
            from tf2_msgs.msg import TFMessage

            for topic, qos in _QOS_BY_TOPIC.items():
                node.create_subscription(TFMessage, topic, partial(self._on_transforms, topic == "/tf"), qos)
            self._message_type = TFMessage
            self._publisher = node.create_publisher(TFMessage, "/tf", 100) if publish_tf else None

    @property
    def is_publishing(self) -> bool:
        return self._publisher is not None

    def owns_map_frame(self, odom_frame: str) -> bool:
        """False if another localizer publishes map -> odom, or is expected to."""
        return self._is_publishing_enabled and odom_frame not in self._external

    def publish_map_to_odom(self, odom_frame: str, map_to_odom: Pose | None, now: float) -> None:
        """Publishes nothing once another localizer's transform has been received: a frame has only one parent.

        It does not take over from one that has died, as that would silently change what `map` means.
        """
        self._own = {}
        if self._publisher is None or map_to_odom is None or odom_frame in self._external:
            return
        header = make_header(now + _TRANSFORM_TOLERANCE_S, get_map_frame(odom_frame))
        if odom_frame not in ("", header.frame_id):
            link = self._own[odom_frame] = geometry.TransformStamped(header=header, child_frame_id=odom_frame)
            link.transform.translation = geometry.Vector3(x=float(map_to_odom.x), y=float(map_to_odom.y))
            link.transform.rotation = make_pose_message(map_to_odom).orientation
            self._published.append(link)
            self._publisher.publish(self._message_type(transforms=[link]))

    def get_ancestors(self, frame: str) -> dict[str, np.ndarray]:
        """`frame` and its ancestors, nearest first, each with the (4, 4) matrix that maps points from `frame` to it."""
        matrices = {frame: np.eye(4)}
        links = self._own | self._external
        while (link := links.get(frame)) and (parent := link.header.frame_id.lstrip("/")) not in matrices:
            matrices[parent] = _make_matrix(link.transform.translation, link.transform.rotation) @ matrices[frame]
            frame = parent
        return matrices

    def transform_pose(self, pose: geometry.Pose, source: str, target: str) -> Pose | None:
        """Projects `pose` from frame `source` onto the xy plane of `target`. None if no valid transforms join them."""
        from_source = self.get_ancestors(source)
        from_target = self.get_ancestors(target)
        ancestor = next((frame for frame in from_source if frame in from_target), None)
        if ancestor is None or self.find_expired_transform(source, target):
            return None
        source_to_target = np.linalg.inv(from_target[ancestor]) @ from_source[ancestor]
        matrix = source_to_target @ _make_matrix(pose.position, pose.orientation)
        return Pose(float(matrix[0, 3]), float(matrix[1, 3]), float(np.arctan2(matrix[1, 0], matrix[0, 0])))

    def find_expired_transform(self, source: str, target: str) -> str:
        """Returns "parent -> child" for an expired transform between the two frames, or an empty string."""
        from_source = self.get_ancestors(source)
        from_target = self.get_ancestors(target)
        if from_source.keys().isdisjoint(from_target):
            return ""
        now = get_time(self._node)
        for child in sorted(from_source.keys() ^ from_target.keys()):
            if abs(now - self._received_at.get(child, now)) > TRANSFORM_TIMEOUT_S:
                return f"{self._external[child].header.frame_id.lstrip('/')} -> {child}"
        return ""

    def _on_transforms(self, is_dynamic: bool, message: Any) -> None:
        now = get_time(self._node)
        for link in message.transforms:
            if not self._is_own_transform(link):
                self._external[child := link.child_frame_id.lstrip("/")] = link
                if is_dynamic:
                    self._received_at[child] = now
                else:
                    self._received_at.pop(child, None)

    def _is_own_transform(self, link: geometry.TransformStamped) -> bool:
        published = self._published
        return bool(published) and link.child_frame_id == published[-1].child_frame_id and link in reversed(published)
