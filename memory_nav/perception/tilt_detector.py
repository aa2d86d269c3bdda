"""Detects a camera whose pitch or roll differs from the profile, from vertical edges and from turns."""

import math

import cv2
import numpy as np

from memory_nav.core.camera import make_camera_rotation
from memory_nav.core.robot_profile import CameraMount
from memory_nav.perception.config import TiltConfig
from memory_nav.perception.image_comparison import ImageComparator
from memory_nav.perception.visual_odometry import VisualFrame

_ANGLES_DEG = np.arange(-16.0, 16.5)  # relative to the profile
_PITCHES_DEG, _ROLLS_DEG = np.meshgrid(_ANGLES_DEG, _ANGLES_DEG, indexing="ij")


class TiltDetector:
    def __init__(self, mount: CameraMount, comparator: ImageComparator, config: TiltConfig) -> None:
        self.fault = ""
        self._is_suggested_by_edges = False
        self._remaining_check_turn = 0.0  # radians
        self._mount = mount
        self._comparator = comparator
        self._config = config
        self._is_tolerated = np.maximum(np.abs(_PITCHES_DEG), np.abs(_ROLLS_DEG)) <= config.max_tolerated_deg
        self._was_level = False
        self._turn_support = np.zeros_like(_PITCHES_DEG)
        self._support = np.zeros_like(_PITCHES_DEG)
        self._view_count = 0  # of those that support a fault, since the last that contradicted one
        self._last_view: VisualFrame | None = None
        self._rest_frame: VisualFrame | None = None
        self._previous_frame: VisualFrame | None = None

    @property
    def is_suspected(self) -> bool:
        """Only a turn in place can decide."""
        return self._is_suggested_by_edges or self._remaining_check_turn > 0

    def request_check(self) -> None:
        """Call it when the view has jumped, as it does when the camera is knocked."""
        self._remaining_check_turn = self._config.check_turn_rad

    def update(self, frame: VisualFrame) -> str:
        """Returns the fault, or an empty string."""
        previous = self._previous_frame
        self._previous_frame = frame
        if previous:
            self._remaining_check_turn -= abs(previous.pose.between(frame.pose).yaw)
        last = self._last_view
        if not previous or not last or last.image.intrinsics != frame.image.intrinsics:
            self._last_view = frame
        elif self._should_add_view(last, frame):
            self._last_view = frame
            self._add_votes(self._vote_by_edges(frame), self._vote_by_turn(previous, frame))
        if self.fault and self._has_camera_moved(frame):
            self._support[:] = self._turn_support[:] = self._view_count = 0
            self.fault = ""
        return self.fault

    def _should_add_view(self, last: VisualFrame, frame: VisualFrame) -> bool:
        is_due = abs(frame.stamp - last.stamp) >= self._config.view_period_s
        return is_due and last.pose.is_apart_from(frame.pose, *self._config.min_view_motion)

    def _has_camera_moved(self, frame: VisualFrame) -> bool:
        """Whether the view has changed since the robot came to rest, as when someone straightens the camera."""
        rest = self._rest_frame
        is_at_rest = rest and not rest.pose.is_apart_from(frame.pose, *self._config.rest_tolerance)
        if rest and is_at_rest and rest.image.intrinsics == frame.image.intrinsics:
            return (self._comparator.measure_similarity(rest, frame) or 1.0) < self._config.min_similarity
        self._rest_frame = frame
        return False

    def _add_votes(self, edge_votes: np.ndarray, turn_votes: np.ndarray) -> None:
        config = self._config
        votes = edge_votes + turn_votes
        if not votes.any():
            self._is_suggested_by_edges = False
            return
        self._support = config.decay_per_view * self._support + votes
        self._turn_support = config.decay_per_view * self._turn_support + turn_votes
        best = np.unravel_index(self._support.argmax(), self._support.shape)
        pitch = int(_PITCHES_DEG[best])
        roll = int(_ROLLS_DEG[best])
        max_angle = max(abs(pitch), abs(roll))
        is_dominant = self._support[best] / max(self._support[self._is_tolerated].max(), 1.0) > config.min_support_ratio
        weight = config.min_view_count if turn_votes[best] > config.turn_weight_px / 2 else 1
        self._view_count = self._view_count + weight if votes[best] > votes[self._is_tolerated].max() else 0
        is_supported = self._support[best] > config.min_support_px
        self._was_level |= bool(is_supported and self._is_tolerated[best])
        # A ramp or a slanted pattern misleads the edges, but not a turn. Edges alone
        # may only report a tilt about one axis, of a camera that was never found level.
        is_single_axis = min(abs(pitch), abs(roll)) <= 1 and max_angle <= config.max_edge_only_deg
        is_confirmed = self._turn_support[best] > config.turn_weight_px / 2 or (is_single_axis and not self._was_level)
        is_certain = is_supported and is_confirmed and self._view_count >= config.min_view_count
        is_tilted = is_dominant and max_angle >= config.min_fault_deg
        self._is_suggested_by_edges = bool(
            is_tilted and is_supported and is_single_axis and self._view_count and not is_confirmed
        )
        if self._is_tolerated[best]:
            self.fault = ""
        elif is_certain and is_tilted and not self.fault:
            self._rest_frame = None
            nominal = self._mount.pitch_degrees
            self.fault = (
                f"the camera is tilted: its pitch is {nominal + pitch:.0f} degrees down and its roll {abs(roll)}, "
                f"but pitch_degrees is {nominal:g}; straighten it, or correct the profile"
            )

    def _vote_by_turn(self, previous: VisualFrame, frame: VisualFrame) -> np.ndarray:
        """A tilted camera does not turn about its own vertical axis, so its image rolls or pitches in a turn."""
        config = self._config
        step = previous.pose.between(frame.pose)
        min_turn, max_turn = config.turn_range_rad
        if not min_turn < abs(step.yaw) < max_turn or abs(step.x) > config.max_turn_radius_m * abs(step.yaw):
            return np.zeros_like(_PITCHES_DEG)
        if (rotation := self._comparator.estimate_extra_rotation(previous, frame)) is None:
            return np.zeros_like(_PITCHES_DEG)
        assumed_pitch = math.degrees(math.asin(frame.image.rotation[2, 1])) - self._mount.pitch_degrees
        roll, pitch = np.degrees(rotation / step.yaw) * (1, -1) + (0, assumed_pitch)
        squared_errors = (_PITCHES_DEG - pitch) ** 2 + (_ROLLS_DEG - roll) ** 2
        return config.turn_weight_px * np.exp(-0.5 * squared_errors / config.turn_std_deg**2)

    def _vote_by_edges(self, frame: VisualFrame) -> np.ndarray:
        """For each pitch and roll, the length of the line segments that it makes vertical."""
        config = self._config
        detector = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE, quant=config.gradient_quantum_gray)
        if (segments := detector.detect(frame.image.gray)[0]) is None:
            return np.zeros_like(_PITCHES_DEG)
        image = frame.image._replace(rotation=make_camera_rotation(math.radians(self._mount.pitch_degrees)))
        endpoints = image.to_rays(segments.reshape(-1, 2)).reshape(-1, 2, 2)
        spans = np.abs(endpoints[:, 1] - endpoints[:, 0]) * image.intrinsics.fx
        min_lengths = np.maximum(config.min_segment_length_px, config.min_segment_aspect_ratio * spans[:, 0])
        is_vertical = (spans[:, 1] > min_lengths) & (endpoints[..., 1].min(1) < config.max_segment_top_slope)
        endpoints = np.pad(endpoints[is_vertical], ((0, 0), (0, 0), (0, 1)), constant_values=1)
        lengths = spans[is_vertical, 1]
        normals = np.cross(endpoints[:, 0], endpoints[:, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        errors = np.radians(np.dstack([-_ROLLS_DEG, _PITCHES_DEG])) @ normals[:, ::2].T + normals[:, 1]
        return np.exp(-0.5 * (errors / (config.segment_std_rad + config.endpoint_std_px / lengths)) ** 2) @ lengths
