"""Resolves a goal in any frame to the odom frame."""

from geometry_msgs.msg import PoseStamped

from memory_nav.core.geometry import Pose
from memory_nav.core.message_conversion import read_pose
from memory_nav.localization.slam import NOT_LOCALIZED_REASON
from memory_nav.navigation.navigator import Navigator
from memory_nav.ros.sensor_subscribers import SensorSubscribers
from memory_nav.ros.transforms import TRANSFORM_TIMEOUT_S, TransformBuffer, get_map_frame


class GoalFrameResolver:
    """It uses the latest transforms. A goal's stamp is ignored, as it may be from another clock."""

    def __init__(self, navigator: Navigator, sensors: SensorSubscribers, tf_buffer: TransformBuffer) -> None:
        self._navigator = navigator
        self._sensors = sensors
        self._tf_buffer = tf_buffer

    def get_frame(self, goal: PoseStamped) -> str:
        return goal.header.frame_id.lstrip("/") or self._sensors.odom_frame

    def is_world_fixed(self, goal: PoseStamped) -> bool:
        """Whether the goal's frame is the odom frame or one of its ancestors."""
        return self.get_frame(goal) in self._tf_buffer.get_ancestors(self._sensors.odom_frame)

    def transform_to_odom(self, goal: PoseStamped) -> Pose | None:
        """Returns None while odometry or a transform is missing."""
        if (robot_pose := self._navigator.odom_pose) is None:
            return None
        frame = self.get_frame(goal)
        pose = read_pose(goal.pose)
        if frame == self._sensors.odom_frame or not pose.is_finite():
            return pose
        if frame == self._sensors.base_frame:
            return robot_pose.compose(pose)
        if pose_in_odom := self._tf_buffer.transform_pose(goal.pose, frame, self._sensors.odom_frame):
            return pose_in_odom
        # The frames on the robot's body are usable even if the base does not publish odom -> base on TF.
        pose_in_base = self._tf_buffer.transform_pose(goal.pose, frame, self._sensors.base_frame)
        return robot_pose.compose(pose_in_base) if pose_in_base else None

    def describe_expired_transform(self, goal: PoseStamped) -> str:
        """Returns an empty string if no transform between the goal's frame and the odom frame has expired."""
        frame = self.get_frame(goal)
        transform = self._tf_buffer.find_expired_transform(frame, self._sensors.odom_frame)
        return transform and (
            f"the goal is in frame '{frame}', but the transform {transform} has expired: none came for"
            f" {TRANSFORM_TIMEOUT_S:g} s; restart the localiser or other node that publishes it, or send a goal in"
            f" '{self._sensors.odom_frame}'"
        )

    def describe_failure(self, goal: PoseStamped) -> str:
        """Why `transform_to_odom` fails, and the remedy."""
        if reason := self.describe_expired_transform(goal):
            return reason
        frame = self.get_frame(goal)
        if not self._tf_buffer.is_available:
            remedy = "install tf2_msgs"
        elif frame != get_map_frame(self._sensors.odom_frame):
            remedy = "publish that transform"
        elif not self._tf_buffer.is_publishing:
            remedy = "start a localiser or set publish_tf to true"
        elif self._navigator.is_lost:
            return f"the goal is in frame '{frame}', but the robot is lost: {NOT_LOCALIZED_REASON}"
        else:
            remedy = "wait for an image"
        return (
            f"the goal is in frame '{frame}', which TF does not join to '{self._sensors.odom_frame}';"
            f" {remedy}, or send a goal in '{self._sensors.odom_frame}' or '{self._sensors.base_frame}'"
        )
