"""Records a video of the camera image beside the map, using only the topics."""

import math
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs import msg as nav
from sensor_msgs.msg import Image

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import read_image_size
from memory_nav.core.message_conversion import read_image, read_pose
from memory_nav.core.output_paths import check_output_path, read_header
from memory_nav.core.video import is_video_of_size, open_video
from memory_nav.harness.client import HarnessClient

_CAMERA_WIDTH = 432  # sizes are in pixels
_CAMERA_HEIGHT = 324
_MAP_SIZE = 540
_LEGEND_HEIGHT = 36
_FRAME_SIZE = (_CAMERA_WIDTH + _MAP_SIZE, _MAP_SIZE + _LEGEND_HEIGHT)
_CAPTURE_PERIOD_S = 0.39
_FRAME_RATE_HZ = 20  # plays at eight times real time
_MIN_VIEW_SIZE_M = 7.0
_UNKNOWN_COLOR = (196, 200, 206)
_FREE_COLOR = (255, 255, 255)
_OCCUPIED_COLOR = (30, 34, 40)
_PATH_COLOR = (160, 90, 220)
_TASK_COLORS = ((230, 110, 20), (150, 190, 235), (10, 150, 70))


def check_video_paths(video_path: Path) -> None:
    """Raises UserError if a VideoRecorder would overwrite anything but an earlier one's video and still image."""
    check_output_path(video_path, lambda path: is_video_of_size(path, _FRAME_SIZE))
    check_output_path(video_path.with_suffix(".png"), _is_still_image)


def _is_still_image(path: Path) -> bool:
    with suppress(ValueError):
        return read_image_size(read_header(path)) == _FRAME_SIZE
    return False


class VideoRecorder:
    """`footprint` is (n, 2), in the robot's frame. Goals and trajectories are in the odom frame."""

    def __init__(self, client: HarnessClient, footprint: np.ndarray, path: Path) -> None:
        self.goal_image: np.ndarray | None = None  # shown in a corner
        self._client = client
        self._footprint = footprint
        self._path = path
        self._get_image = client.subscribe_latest(Image, "camera/image_raw")
        self._get_debug_image = client.subscribe_latest(Image, "memory_nav/debug_image")
        self._get_map = client.subscribe_latest(nav.OccupancyGrid, "memory_nav/map")
        self._get_path = client.subscribe_latest(nav.Path, "memory_nav/path")
        self._get_map_origin = client.subscribe_latest(PoseStamped, "memory_nav/map_origin")
        self._exit_stack = ExitStack()
        self._video = self._exit_stack.enter_context(open_video(path, _FRAME_RATE_HZ, _FRAME_SIZE))
        self._tasks: list[tuple[str, Pose | None, list[np.ndarray]]] = []  # title, goal, trajectory
        self._last_capture_time = -math.inf
        self._has_saved_still = False
        self._view: np.ndarray | None = None  # center x, center y and size, in meters
        self._last: np.ndarray | None = None

    def begin_scene(self) -> None:
        """Clears the drawn tasks. The first scene's last frame is saved as a PNG file beside the video."""
        if self._last is not None and not self._has_saved_still:
            with atomic_write(self._path.with_suffix(".png")) as target:
                target.write_bytes(cv2.imencode(".png", self._last)[1].tobytes())
            self._has_saved_still = True
        self._tasks.clear()

    def begin_task(self, title: str, goal: Pose | None) -> None:
        self._tasks.append((title, goal, []))

    def record_frame(self, now: float) -> None:
        """Does nothing until the capture period has passed and every topic has a message."""
        has_messages = self._get_image() and self._get_debug_image() and self._get_map() and self._get_map_origin()
        if now - self._last_capture_time < _CAPTURE_PERIOD_S or not (self._tasks and has_messages):
            return
        self._last_capture_time = now
        self._tasks[-1][2].append(self._client.odometry.xy)
        image = cv2.resize(read_image(self._get_image()), (_CAMERA_WIDTH, _CAMERA_HEIGHT))
        if self.goal_image is not None:
            width, height = (size * 2 // 5 for size in (_CAMERA_WIDTH, _CAMERA_HEIGHT))
            image[: height + 3, : width + 3] = _FREE_COLOR
            image[:height, :width] = cv2.resize(self.goal_image, (width, height), interpolation=cv2.INTER_AREA)
        debug_image = cv2.resize(read_image(self._get_debug_image()), (_CAMERA_WIDTH, _MAP_SIZE - _CAMERA_HEIGHT))
        panels = np.hstack([np.vstack([image, debug_image]), self._draw_map(self._get_map())])
        self._last = cv2.cvtColor(np.vstack([self._draw_legend(), panels]), cv2.COLOR_RGB2BGR)
        self._video.write(self._last)

    def close(self) -> None:
        # With no frame there is no video, and the error that ended the run must not be masked.
        with suppress(UserError) if self._last is None else nullcontext(), self._exit_stack:
            self.begin_scene()

    def _draw_legend(self) -> np.ndarray:
        image = np.full((_LEGEND_HEIGHT, _FRAME_SIZE[0], 3), 250, np.uint8)
        for index, ((title, _, trajectory), color) in enumerate(zip(self._tasks, _TASK_COLORS, strict=False)):
            left = 10 + 320 * index
            label = f"{title}: {np.hypot(*np.diff(trajectory or [np.zeros(2)], axis=0).T).sum():.1f} m"
            cv2.line(image, (left, _LEGEND_HEIGHT // 2), (left + 24, _LEGEND_HEIGHT // 2), color, 4)
            cv2.putText(image, label, (left + 34, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.55, _OCCUPIED_COLOR, 1, cv2.LINE_AA)
        return image

    def _draw_map(self, grid: nav.OccupancyGrid) -> np.ndarray:
        cells = np.frombuffer(grid.data, np.int8).reshape(grid.info.height, grid.info.width)
        map_pose = read_pose(self._get_map_origin().pose)  # drawn in the map frame, so corrections do not rotate it
        origin = map_pose.between(read_pose(grid.info.origin)).xy
        resolution = grid.info.resolution
        robot = map_pose.between(self._client.odometry)
        odom_goal = self._tasks[-1][1]
        goal = map_pose.between(odom_goal) if odom_goal else robot
        left, bottom, width, height = cv2.boundingRect((cells >= 0).view(np.uint8))
        corners = origin + resolution * np.array([[left, bottom], [left + width, bottom + height]])
        visible = np.vstack([corners, robot.xy, goal.xy])
        target_size = max(_MIN_VIEW_SIZE_M, np.ptp(visible, axis=0).max() + 1)
        target_view = np.append((visible.min(0) + visible.max(0)) / 2, target_size)
        view = self._view = target_view if self._view is None else 0.85 * self._view + 0.15 * target_view
        scale = _MAP_SIZE / view[2] * np.array([1, -1])

        def to_pixels(points: np.ndarray) -> np.ndarray:
            return (points - view[:2]) * scale + _MAP_SIZE / 2

        def draw_line(odom_points: np.ndarray, color: tuple[int, int, int], thickness: int) -> None:
            pixels = to_pixels(map_pose.to_local(odom_points)).astype(np.int32)
            cv2.polylines(image, [pixels], False, color, thickness, cv2.LINE_AA)

        colors = np.array([_UNKNOWN_COLOR, _FREE_COLOR, _OCCUPIED_COLOR], np.uint8)[np.sign(cells) + 1]
        cell_to_pixel = np.column_stack([np.diag(scale * resolution), to_pixels(origin + resolution / 2)])
        image = cv2.warpAffine(colors, cell_to_pixel, (_MAP_SIZE, _MAP_SIZE), borderValue=_UNKNOWN_COLOR)
        for (_, _, trajectory), color in zip(self._tasks, _TASK_COLORS, strict=False):
            draw_line(np.array(trajectory or [self._client.odometry.xy]), color, 2)
        if (path := self._get_path()) and path.poses:
            draw_line(np.array([(pose.pose.position.x, pose.pose.position.y) for pose in path.poses]), _PATH_COLOR, 1)
        if odom_goal:
            goal_pixel = to_pixels(goal.xy).astype(int).tolist()
            cv2.drawMarker(image, goal_pixel, (220, 30, 30), cv2.MARKER_TILTED_CROSS, 16, 2)
        footprint_pixels = to_pixels(robot.to_parent(self._footprint)).astype(np.int32)
        cv2.fillConvexPoly(image, footprint_pixels, (30, 80, 200), cv2.LINE_AA)
        return image
