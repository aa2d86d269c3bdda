"""Tracks obstacles so close that their floor boundary is below the view. They have no range, so the map lacks them."""

from collections import deque
from typing import NamedTuple

import numpy as np
from torch import Tensor

from memory_nav.control.config import BlindZoneConfig
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.mapping.neural_map import NeuralMap


class _BlindZoneDetection(NamedTuple):
    camera_pose: Pose
    points: np.ndarray  # the obstacle is at some of these


class BlindZoneTracker:
    """Poses and points are in the map frame.

    Each view puts the obstacle some distance ahead of the bumper. So earlier detections are retained until a view
    of them is clear, or the robot would creep into the obstacle.
    """

    def __init__(self, neural_map: NeuralMap, robot: RobotProfile, config: BlindZoneConfig = BlindZoneConfig()) -> None:
        self._neural_map = neural_map
        self._config = config
        self._min_depth = robot.outline[:, 0].max() - robot.camera.forward + config.min_bumper_distance_m
        self._recent_points: deque[np.ndarray] = deque(maxlen=config.retained_frame_count)
        self._detections: list[_BlindZoneDetection] = []

    @property
    def points(self) -> np.ndarray:
        """(n, 2): where obstacles may be."""
        return np.concatenate([np.empty((0, 2)), *self._recent_points, *(points for _, points in self._detections)])

    def apply_transform(self, neural_map: NeuralMap, transform: Pose) -> None:
        """Moves every point by `transform`, into the frame of `neural_map`."""
        self._neural_map = neural_map
        self._recent_points = deque(map(transform.to_parent, self._recent_points), self._recent_points.maxlen)
        self._detections = [
            _BlindZoneDetection(transform.compose(pose), transform.to_parent(points))
            for pose, points in self._detections
        ]

    def update(self, camera_pose: Pose, boundary_logits: Tensor) -> None:
        """`boundary_logits`: (bins, columns). The last bin is for a boundary below the view."""
        config = self._config
        probabilities = boundary_logits.softmax(0)[-1].cpu().numpy()
        released_points = self._release_detections(camera_pose, probabilities.max() < config.max_clear_probability)
        points = self._compute_points(camera_pose, probabilities > config.min_detection_probability)
        separation = config.min_viewpoint_distance_m, config.min_viewpoint_angle_rad
        if len(points) and all(camera_pose.is_apart_from(pose, *separation) for pose, _ in self._detections):
            self._detections.append(_BlindZoneDetection(camera_pose, points))
        self._recent_points.append(np.concatenate([points, *released_points]))

    def _compute_points(self, camera_pose: Pose, column_mask: np.ndarray) -> np.ndarray:
        if column_mask.any():
            column_mask &= self._neural_map.get_unobstructed_columns(camera_pose)  # the map's positions are better
        points = self._neural_map.blind_zone_points
        points = points[points[:, 0, 0] > self._min_depth][::2]
        return camera_pose.to_parent(points[:, np.flatnonzero(column_mask)[::3]].reshape(-1, 2))

    def _release_detections(self, camera_pose: Pose, is_view_clear: bool) -> list[np.ndarray]:
        """Drops the detections that are distant or seen to be gone, and returns their points."""
        retained = []
        released_points = []
        for detection in self._detections:
            is_distant = camera_pose.distance_to(detection.camera_pose) > self._config.release_distance_m
            if is_distant or (is_view_clear and self._is_in_view(detection, camera_pose)):
                released_points.append(detection.points)
            else:
                retained.append(detection)
        self._detections = retained
        return released_points

    def _is_in_view(self, detection: _BlindZoneDetection, camera_pose: Pose) -> bool:
        center = detection.points.mean(0)
        detected_bearing = abs(detection.camera_pose.bearing_to(center)) + self._config.bearing_tolerance_rad
        return abs(camera_pose.bearing_to(center)) <= max(self._config.max_visible_bearing_rad, detected_bearing)
