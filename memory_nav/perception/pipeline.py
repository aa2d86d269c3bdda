"""From a camera frame to a validated, filtered floor boundary."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.camera import BOUNDARY_BIN_COUNT, bin_to_depth
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.models.encoder_selection import SelectedEncoder
from memory_nav.perception.boundary_estimator import Fan, create_boundary_estimator
from memory_nav.perception.camera_diagnosis import check_principal_point
from memory_nav.perception.camera_monitor import BlankImageDetector, FrozenImageDetector
from memory_nav.perception.config import PerceptionConfig
from memory_nav.perception.extrinsics_estimator import ExtrinsicsEstimator
from memory_nav.perception.feature_tracker import detect_features
from memory_nav.perception.floor_boundary import decode_boundary
from memory_nav.perception.odometry_monitor import MonitorResult
from memory_nav.perception.overhang_detector import OverhangDetector
from memory_nav.perception.sensor_monitor import SensorMonitor
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer
from memory_nav.perception.visual_odometry import VisualFrame


class FloorObservation(NamedTuple):
    """One encoded frame."""

    pose: Pose  # of the base, in the odom frame
    view: np.ndarray  # (VIEW_HEIGHT, VIEW_WIDTH, 3): the rectified RGB image
    features: Tensor  # (features, COLUMN_COUNT)
    visible_columns: Tensor  # (COLUMN_COUNT,): those inside the real camera's field of view
    camera_height: float  # meters, as estimated for this frame
    boundary_logits: Tensor  # (BOUNDARY_BIN_COUNT, COLUMN_COUNT); the blank image and overhang filters replace them
    is_blank: bool = False
    slope_scale: float = 1.0  # a true slope over that of a bin
    side_fans: tuple[Fan, ...] = ()  # what a wide lens sees beside the columns above
    visual_frame: VisualFrame | None = None  # a goal image has none

    @property
    def scaled_height(self) -> float:
        """The camera height, in meters, with which the bins' slopes give true depths."""
        return self.camera_height / self.slope_scale

    def compute_confident_depths(self) -> np.ndarray:
        """(COLUMN_COUNT,): forward meters to the floor boundary, or 0 where it is uncertain or out of view."""
        bins, confidence = (tensor.cpu().numpy() for tensor in decode_boundary(self.boundary_logits))
        is_valid = (confidence > 0.5) & (bins < BOUNDARY_BIN_COUNT - 2) & self.visible_columns.cpu().numpy()
        return (bin_to_depth(bins, self.scaled_height, 1e-3) * is_valid).astype(np.float32)


class PerceptionPipeline:
    """Owns the camera's estimated extrinsics, and the state of every check and filter."""

    def __init__(
        self,
        encoder: SelectedEncoder,
        mount: CameraMount,
        synchronizer: SensorSynchronizer,
        config: PerceptionConfig,
    ) -> None:
        self.extrinsics = ExtrinsicsEstimator(mount, config.extrinsics_estimator)
        self.encoder = encoder
        self._estimate_boundary = create_boundary_estimator(encoder, mount.pitch_degrees)
        self._mount = mount
        self._synchronizer = synchronizer
        self._config = config
        self._blank_detector = BlankImageDetector(config.blank_image_filter)
        self._sensor_monitor = SensorMonitor(mount, config)
        self.reset_checks()
        self.reset_filters()

    @property
    def is_fault_suspected(self) -> bool:
        """A tilt or a cover. Ranges are then unreliable, until a turn in place confirms or refutes it."""
        return self._sensor_monitor.is_fault_suspected

    def reset_checks(self) -> None:
        """Call it when earlier frames can no longer be compared with later ones."""
        self._sensor_monitor.reset()
        self._frozen_detector = FrozenImageDetector(self._synchronizer, self._config.frozen_image_detector)

    def reset_filters(self) -> None:
        self._overhang_detector = OverhangDetector(self._config.overhang_filter)

    def detect_heading_drift(self, stamp: float, pose: Pose) -> tuple[Pose, Pose] | None:
        """Two odometry poses between which only the heading drifted, if `pose` ends such an interval."""
        return self._sensor_monitor.add_odometry(stamp, pose) if self._config.sensor_monitor.enabled else None

    def encode_frame(self, frame: CameraFrame, pose: Pose) -> FloorObservation:
        """Rectifies and encodes, with no check or filter. `pose` is the base's, in the odom frame."""
        view, fans, slope_scale, features = self._estimate_boundary(
            frame.rgb, frame.intrinsics, self.extrinsics.pitch_degrees
        )
        _, logits, visible_columns = fans[0]
        height = self.extrinsics.height
        return FloorObservation(
            pose, view, features, visible_columns, height, logits, False, slope_scale, tuple(fans[1:])
        )

    def process_frame(
        self, frame: CameraFrame, pose: Pose, stop_reason: str, is_parked: bool, base_reports_slip: bool
    ) -> tuple[FloorObservation | None, MonitorResult]:
        """Encodes a frame and checks it against odometry. A rejected frame gives no observation, and a reason.

        `pose` is the base's, in the odom frame. A `stop_reason` from the base rejects the frame unread.
        """
        self._sensor_monitor.add_frame_pose(frame.stamp, pose)
        blank_detector = self._blank_detector
        if fault := check_principal_point(frame.intrinsics, self._config.camera_diagnosis) or stop_reason:
            return None, MonitorResult(fault)
        if not (blank_detector.is_blank or blank_detector.fault) and self._frozen_detector.is_repeated(frame, pose):
            return None, MonitorResult(self._frozen_detector.fault)
        observation = self.encode_frame(frame, pose)
        logits = observation.boundary_logits
        if not logits.sum().isfinite():
            return None, MonitorResult("the encoder's output is not finite")
        if self._config.blank_image_filter.enabled:
            blank_detector.update(observation.view, logits, pose)
        if blank_detector.fault:
            return None, MonitorResult(blank_detector.fault)
        if blank_detector.is_blank:  # put the boundary below the view, so that nothing counts as floor
            logits = torch.cat([(logits[-1:] - 20).expand_as(logits[:-1]), logits[-1:]])
            observation = observation._replace(boundary_logits=logits, is_blank=True, side_fans=())
        visual_frame = self.make_visual_frame(frame, observation)
        observation = observation._replace(visual_frame=visual_frame)
        if not self._config.sensor_monitor.enabled:
            return observation, MonitorResult()
        result = self._sensor_monitor.update(visual_frame, observation.is_blank, is_parked, base_reports_slip)
        return None if result.reason or result.is_suspect else observation, result

    def apply_filters(self, observation: FloorObservation, filtered_pose: Pose) -> FloorObservation:
        """Filters the boundary and refines the extrinsics. `filtered_pose`: odometry without rejected motion."""
        camera_pose = self._mount.get_camera_pose(filtered_pose)
        logits = observation.boundary_logits
        height = observation.scaled_height
        if self._config.overhang_filter.enabled:
            logits = self._overhang_detector.filter_logits(camera_pose, logits, height)
        if self._config.extrinsics_estimator.enabled and self.extrinsics.should_add_view(camera_pose):
            bins, confidence = decode_boundary(logits)
            confidence = confidence * observation.visible_columns
            self.extrinsics.update(camera_pose, bins.cpu().numpy(), confidence.cpu().numpy(), observation.slope_scale)
        return observation._replace(boundary_logits=logits)

    def make_visual_frame(self, frame: CameraFrame, observation: FloorObservation) -> VisualFrame:
        image = detect_features(
            frame.rgb, frame.intrinsics, self.extrinsics.pitch_degrees, self._config.visual_odometry
        )
        depths = bin_to_depth(observation.boundary_logits.cpu().numpy().argmax(0), observation.scaled_height)
        return VisualFrame(frame.stamp, observation.pose, image, depths, observation.camera_height)
