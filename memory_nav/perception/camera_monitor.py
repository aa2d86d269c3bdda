"""Detects frames that arrive on time but carry no information: frozen, black or blank."""

import zlib
from collections import deque

import cv2
import numpy as np
from torch import Tensor

from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.perception.config import BlankImageConfig, FrozenImageConfig
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer

BLANK_IMAGE_REASON = "the image is blank: the lens is covered, or the room is dark"
_FROZEN_IMAGE_REASON = "the camera is frozen: one image repeats while the robot moves"
_MAX_SEQUENCE_COUNT = 300


class FrozenImageDetector:
    """A live camera never gives the same pixels from two poses."""

    def __init__(self, synchronizer: SensorSynchronizer, config: FrozenImageConfig = FrozenImageConfig()) -> None:
        self.fault = ""
        self._synchronizer = synchronizer
        self._config = config
        self._checksums: deque[int] = deque(maxlen=config.sequence_frame_count)
        self._first_occurrences: dict[tuple[int, ...], tuple[float, Pose]] = {}  # by a sequence of checksums

    def is_repeated(self, frame: CameraFrame, pose: Pose) -> bool:
        """Whether this frame was captured at another pose than `pose`, which is in the odom frame."""
        occurrences = self._first_occurrences
        # Of all the pixels: in a plain room a denoised image may change in one row alone.
        checksum = zlib.crc32(np.ascontiguousarray(frame.rgb).data)
        if self._checksums and checksum == self._checksums[-1]:
            key: tuple[int, ...] = ()  # the previous frame again
        else:
            self._checksums.append(checksum)
            occurrences[()] = frame.stamp, pose
            key = tuple(self._checksums)  # a driver that cycles through stale buffers repeats a sequence
        if key not in occurrences:
            occurrences[key] = frame.stamp, pose
            if len(occurrences) > _MAX_SEQUENCE_COUNT:
                del occurrences[next(filter(None, occurrences))]
            self.fault = ""
            return False
        stamp, first_pose = occurrences[key]
        # A frame that arrived before its odometry has an extrapolated pose, whose error must not count as motion.
        first_pose = self._synchronizer.get_measured_pose(stamp) or first_pose
        occurrences[key] = stamp, first_pose
        has_turned = abs(normalize_angle(pose.yaw - first_pose.yaw)) > self._config.min_yaw_rad
        has_moved = pose.distance_to(first_pose) > self._config.min_distance_m or has_turned
        self.fault = _FROZEN_IMAGE_REASON if has_moved and frame.stamp - stamp > self._config.timeout_s else ""
        return has_moved


class BlankImageDetector:
    """A plain wall at close range is blank too. But it enters the view gradually, and leaves it within half a turn."""

    def __init__(self, config: BlankImageConfig = BlankImageConfig()) -> None:
        self.is_blank = False
        self.fault = ""
        self._config = config
        self._clear_views: deque[np.ndarray | None] = deque(maxlen=config.onset_frame_count)
        self._last_yaw = self._blank_yaw = 0.0

    def update(self, view: np.ndarray, boundary_logits: Tensor, pose: Pose) -> None:
        """`view`: the rectified RGB image. `boundary_logits`: (bins, columns). `pose` is in the odom frame."""
        config = self._config
        coarse = cv2.resize(view.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)  # removes sensor noise
        blurred = cv2.GaussianBlur(coarse, (0, 0), 1.0, borderType=cv2.BORDER_REPLICATE)
        sharpness = float(np.abs(coarse - blurred)[2:-2, 2:-2].max())
        probabilities = boundary_logits.softmax(0).mean(1).cpu().numpy()
        self._blank_yaw = self._blank_yaw + normalize_angle(pose.yaw - self._last_yaw) if self.is_blank else 0.0
        self._last_yaw = pose.yaw
        is_below_view = bool(probabilities[-1] > config.min_below_view_probability)
        self.is_blank = sharpness < config.max_blank_sharpness_gray and is_below_view
        if view.max() < config.min_brightness_gray:
            self.fault = "the image is black"
        elif not self.is_blank:
            self.fault = ""
        elif self.fault or self._has_sudden_onset(coarse) or abs(self._blank_yaw) > config.max_blank_yaw_rad:
            self.fault = BLANK_IMAGE_REASON
        is_far = probabilities[: config.far_bin_count].sum() > config.min_far_probability
        self._clear_views.append(coarse if sharpness > config.min_clear_sharpness_gray and is_far else None)

    def _has_sudden_onset(self, coarse: np.ndarray) -> bool:
        """A floor-colored wall becomes blank as its last corner leaves the view, but most pixels stay unchanged."""
        views = [view for view in self._clear_views if view is not None]
        return bool(views) and float(np.median(np.abs(coarse - views[-1]).max(2))) > self._config.min_onset_change_gray
