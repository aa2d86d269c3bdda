"""Compares each frame of a session with reference labels, and logs a record per frame and periodic images."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from memory_nav.bags.recording import Event, ImageEvent, Recording, ScanEvent
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.localization.slam import SlamUpdate
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.navigator import StepResult
from memory_nav.perception.floor_boundary import compute_boundary_depths
from memory_nav.replay import reference_labels, visualization
from memory_nav.replay.session import Session

_MIN_MOTION_PER_FRAME = 0.002  # meters or radians
_NEAR_PATH_POINTS = slice(6, 13)  # 0.3 to 0.6 m ahead
_UNKNOWN_POSE = (math.nan,) * 3


class FrameRecord(NamedTuple):
    """SI units, with the pose in the odom frame. The path is the one that the robot drove after the frame."""

    time: float
    x: float
    y: float
    yaw: float
    state: str
    reason: str
    linear: float  # NaN without a goal
    angular: float
    is_path_in_view: bool
    is_path_blocked_in_frame: bool
    is_path_blocked_on_map: bool
    false_negative_count: int  # of image columns
    false_positive_count: int
    keyframe_count: int
    header_stamp: float
    is_lost: bool


class FrameLogger:
    def __init__(
        self, config: NavigatorConfig, recording: Recording, max_image_count: int, memory_file: Path | None
    ) -> None:
        """With a `memory_file`, the robot starts lost in that map."""
        self.session = Session(config, self._log_frame)
        self.navigator = self.session.navigator
        if memory_file:
            self.navigator.start_relocalization(self.navigator.load_map(memory_file))
        self.records: list[FrameRecord] = []
        self.range_errors = reference_labels.RangeErrorAccumulator()
        self.image_urls: dict[int, str] = {}  # by record index
        self.localization_events: list[tuple[int, str]] = []  # (record index, description)
        self._trajectory = recording.trajectory
        self._image_period = float(np.ptp(recording.interval)) / max_image_count + 1e-9
        self._last_image_slot = -1
        self._scan: ScanEvent | None = None
        self._last_pose = Pose()
        self._map = self.navigator.persistent_map
        self._map_poses: list[list[float]] = []  # for each record: x, y, yaw, and the map's frame count
        self._was_lost = self.navigator.is_lost

    @property
    def map_poses(self) -> np.ndarray:
        """(records, 3): poses in the frame of the final map; NaN where the robot was not localized."""
        return np.array(self._map_poses)[:, :3]

    def feed_event(self, now: float, event: Event) -> None:
        if isinstance(event, ScanEvent):
            self._scan = event
        self.session.feed_event(now, event)

    def _log_frame(self, now: float, image: ImageEvent, result: StepResult) -> None:
        stamp = image.stamp
        navigator = self.navigator
        observation = result.observation
        assert observation is not None
        assert result.slam_update is not None
        pose = observation.pose
        height = observation.scaled_height
        depths = compute_boundary_depths(observation.boundary_logits, height)
        depths = np.where(observation.visible_columns.cpu().numpy(), depths, np.nan)
        camera_pose = navigator.robot.camera.get_camera_pose(pose)
        scan_depths, has_return = reference_labels.compute_scan_depths(self._scan, camera_pose, stamp)
        min_depth = reference_labels.compute_min_visible_depth(height)
        scan_depths = np.where(np.isnan(depths), np.nan, np.maximum(scan_depths, min_depth))
        # Frames of a stationary robot repeat one view, and would dominate the statistics.
        has_moved = pose.is_apart_from(self._last_pose, _MIN_MOTION_PER_FRAME, _MIN_MOTION_PER_FRAME)
        self._last_pose = pose
        path = self._trajectory.get_points_ahead(stamp, reference_labels.PATH_LENGTH_M)
        state, reason = navigator.status
        record = FrameRecord(
            now,
            *pose,
            state.value,
            reason,
            *(result.command if state.has_goal else Velocity(math.nan, math.nan)),
            *self._check_path(pose, depths, path if has_moved else path[:0]),
            *self.range_errors.add(depths, scan_depths, has_return & np.isfinite(scan_depths)) if has_moved else (0, 0),
            len(navigator.neural_map.keyframes),
            image.header_stamp,
            navigator.is_lost,
        )
        self._update_map_poses(result.slam_update)
        if (slot := int(now / self._image_period)) > self._last_image_slot:
            self._last_image_slot = slot
            return_depths = np.where(has_return, scan_depths, np.nan)
            self.image_urls[len(self.records)] = visualization.render_frame(navigator, return_depths, path)
        self.records.append(record)

    def _check_path(self, pose: Pose, depths: np.ndarray, path: np.ndarray) -> tuple[bool, bool, bool]:
        """Whether `path` (odom frame) is in view, is blocked in this frame, and is blocked on the map."""
        near_points = path[_NEAR_PATH_POINTS]
        if not (len(near_points) and abs(pose.bearing_to(near_points[-1])) < 0.5):
            return False, False, False
        robot = self.navigator.robot
        local_path = robot.camera.get_camera_pose(pose).to_local(path)
        blocked_columns = reference_labels.find_boundaries_on_path(depths, local_path, robot.half_width)
        cells = self.navigator.neural_map.grid.occupancy.get_values(self.navigator.map_to_odom.to_parent(near_points))
        return True, bool(blocked_columns.any()), bool((cells[:, 0] >= OCCUPIED_THRESHOLD).any())

    def _update_map_poses(self, update: SlamUpdate) -> None:
        index = len(self.records)
        is_lost = self.navigator.is_lost
        if self.navigator.persistent_map is not self._map:
            self._map = self.navigator.persistent_map
            self._map_poses = [[*_UNKNOWN_POSE, 0]] * index
        if is_lost != self._was_lost:
            self.localization_events.append((index, "lost its place" if is_lost else "found itself again"))
        if update.correction:
            poses = np.array(self._map_poses)
            poses[:, :3] = update.correction.transform_poses(poses[:, :3], poses[:, 3])
            self._map_poses = poses.tolist()
            self.localization_events.append((index, "recognised a place, and corrected the map"))
        elif update.is_loop_detected:
            self.localization_events.append((index, "recognised a place"))
        self._was_lost = is_lost
        self._map_poses.append([*(_UNKNOWN_POSE if is_lost else update.pose), self._map.grid.frame_count])
