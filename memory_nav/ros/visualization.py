"""Publishes the status and named locations and, while they have a subscriber, the map, path and debug images."""

import array
import math
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from memory_nav.core.geometry import Pose
from memory_nav.core.status import State, Status
from memory_nav.localization.slam import NOT_LOCALIZED_REASON
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.navigation.navigator import Navigator
from memory_nav.navigation.tasks import LOCATED_REASON
from memory_nav.perception.visualization import draw_boundary
from memory_nav.ros import conversions
from memory_nav.ros.goal_manager import GoalState
from memory_nav.ros.interfaces import LATCHED_QOS, SaveStatus, make_key_values

LEVEL_BY_STATE = {State.STOPPED: DiagnosticStatus.WARN, State.FAILED: DiagnosticStatus.ERROR}
_MAP_PERIOD_S = 0.5
_PATH_STRIDE = 4
_FRAME_COUNT_PERIOD_S = 1.0  # how often a change of skipped_frames alone republishes the status


def _make_grid_message(grid: OccupancyGridMap, map_origin: Pose, header: Header) -> OccupancyGrid:
    """`map_origin` is the map frame's pose in the frame of `header`."""
    message = OccupancyGrid(header=header)
    message.info.resolution = grid.resolution
    message.info.origin = conversions.make_pose_message(map_origin.compose(Pose(*grid.origin)))
    message.info.height, message.info.width = grid.cells.shape[:2]
    message.data = array.array("b", (np.int8(100) * grid.get_occupied_mask() - grid.get_unknown_mask()).tobytes())
    return message


def _make_path_message(points: np.ndarray, header: Header) -> Path:
    """Subsamples `points` (n, 2), always keeping the last."""
    subsampled = points[::-_PATH_STRIDE][::-1].tolist()
    return Path(header=header, poses=[conversions.make_pose_stamped(Pose(*point), header) for point in subsampled])


class VisualizationPublisher:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._status_publisher = node.create_publisher(DiagnosticStatus, "~/status", LATCHED_QOS)
        self._map_publisher = node.create_publisher(OccupancyGrid, "~/map", LATCHED_QOS)
        self._origin_publisher = node.create_publisher(PoseStamped, "~/map_origin", 1)
        self._path_publisher = node.create_publisher(Path, "~/path", 1)
        self._debug_image_publisher = node.create_publisher(Image, "~/debug_image", 1)
        self._attention_publisher = node.create_publisher(Image, "~/attention_image", 1)
        self._location_publisher = node.create_publisher(MarkerArray, "~/places", LATCHED_QOS)
        self._last_locations: dict[str, Pose | None] | None = None
        self._last_logged: tuple[State, str, int, bool] | None = None
        self._last_fields: dict[str, object] = {}
        self._last_skipped_count = 0
        self._map_published_at = self._status_published_at = -math.inf

    def publish_status(self, status: Status, goal_state: GoalState, navigator: Navigator, save: SaveStatus) -> None:
        """Publishes on change. The `goals` key lets a client determine which goal a state belongs to."""
        now = time.monotonic()
        self._log_status(status, goal_state.goal_count - goal_state.repeat_count, navigator.is_lost)
        fields: dict[str, object] = {
            "state": status.state.value,
            "reason": status.reason,
            "goals": goal_state.goal_count,
            "lost": str(navigator.is_lost).lower(),
            "encoder": navigator.encoder.name,
            "save_error": save.save_error,
            "name_edits": save.edit_count,
            "name_error": save.edit_error,
        }
        skipped_count = navigator.skipped_frame_count
        is_count_due = now - self._status_published_at >= _FRAME_COUNT_PERIOD_S
        if fields == self._last_fields and not (is_count_due and skipped_count != self._last_skipped_count):
            return
        self._last_fields = fields
        self._last_skipped_count = skipped_count
        self._status_published_at = now
        message = DiagnosticStatus(name=self._node.get_name())
        state_level = LEVEL_BY_STATE.get(status.state, DiagnosticStatus.OK)
        message.level = DiagnosticStatus.ERROR if save.save_error else state_level
        message.message = f"{status}; {save.save_error}" if save.save_error else str(status)
        message.values = make_key_values(fields | {"skipped_frames": skipped_count})
        self._status_publisher.publish(message)

    def publish_locations(self, locations: dict[str, Pose | None], frame: str, force_publish: bool = False) -> None:
        if force_publish or locations != self._last_locations:
            self._last_locations = locations
            self._location_publisher.publish(conversions.make_location_markers(locations, frame))

    def publish_debug_topics(self, navigator: Navigator, now: float, odom_frame: str) -> None:
        """The boundary overlay for each frame; the attention image, map and path at a lower rate, in `odom_frame`."""
        header = conversions.make_header(now, odom_frame)
        if (observation := navigator.observation) and self._debug_image_publisher.get_subscription_count():
            overlay = draw_boundary(observation.view, observation.boundary_logits, observation.slope_scale)
            self._debug_image_publisher.publish(conversions.make_image_message(overlay, header))
        if abs(now - self._map_published_at) < _MAP_PERIOD_S:
            return
        self._map_published_at = now
        map_origin = navigator.map_to_odom.inverse()
        if self._attention_publisher.get_subscription_count() and (image := navigator.render_attention()) is not None:
            self._attention_publisher.publish(conversions.make_image_message(image, header))
        if self._origin_publisher.get_subscription_count():
            self._origin_publisher.publish(conversions.make_pose_stamped(map_origin, header))
        if self._map_publisher.get_subscription_count():
            self._map_publisher.publish(_make_grid_message(navigator.neural_map.grid.occupancy, map_origin, header))
        if self._path_publisher.get_subscription_count():
            self._path_publisher.publish(_make_path_message(map_origin.to_parent(navigator.path), header))

    def _log_status(self, status: Status, task_count: int, is_lost: bool) -> None:
        previous = self._last_logged
        self._last_logged = (status.state, status.reason, task_count, is_lost)
        if self._last_logged == previous:
            return
        # A task alternates between driving and looking too often to log.
        if status.reason or not status.state.has_goal or not previous or previous[1:3] != (status.reason, task_count):
            self._node.get_logger().info(str(status))
        if is_lost != bool(previous and previous[3]):
            self._node.get_logger().info(NOT_LOCALIZED_REASON if is_lost else LOCATED_REASON)
