"""All the checks of the camera against odometry, in their order of precedence."""

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.perception.config import PerceptionConfig
from memory_nav.perception.image_comparison import ImageComparator
from memory_nav.perception.occlusion_detector import OcclusionDetector
from memory_nav.perception.odometry_faults import HeadingDriftDetector
from memory_nav.perception.odometry_monitor import MISMATCH_REASON, MonitorResult, OdometryMonitor
from memory_nav.perception.tilt_detector import TiltDetector
from memory_nav.perception.visual_odometry import VisualFrame


class SensorMonitor:
    def __init__(self, mount: CameraMount, config: PerceptionConfig) -> None:
        comparator = ImageComparator(mount.forward, config.image_comparison)
        self._odometry_monitor = OdometryMonitor(comparator, config)
        self._drift_detector = HeadingDriftDetector(config.heading_drift_detector)
        self._drift_offset = Pose()  # transforms odometry to a frame without the drift found so far
        self._occlusion_detector = OcclusionDetector(mount.forward, config.occlusion_detector)
        self._tilt_detector = TiltDetector(mount, comparator, config.tilt_detector)
        self._is_holding = False

    @property
    def is_fault_suspected(self) -> bool:
        return self._tilt_detector.is_suspected or self._occlusion_detector.is_suspected

    def reset(self) -> None:
        """Call it when earlier frames can no longer be compared with later ones."""
        self._odometry_monitor.reset()

    def add_odometry(self, stamp: float, pose: Pose) -> tuple[Pose, Pose] | None:
        """Returns two odometry poses between which only the heading drifted, if there are any."""
        if drift := self._drift_detector.update(stamp, pose):
            self._drift_offset = self._drift_offset.compose(drift[0]).compose(drift[1].inverse())
        return drift

    def add_frame_pose(self, stamp: float, pose: Pose) -> None:
        """Call it for every frame, also for one that is rejected before `update`."""
        self._odometry_monitor.add_pose(stamp, self._drift_offset.compose(pose))

    def update(self, frame: VisualFrame, is_blank: bool, is_parked: bool, base_reports_slip: bool) -> MonitorResult:
        frame = frame._replace(pose=self._drift_offset.compose(frame.pose))
        if fault := self._occlusion_detector.update(frame):
            self._odometry_monitor.reset()  # the covered view cannot be compared with the uncovered one
            result = MonitorResult(fault)
        elif is_blank and not self._is_holding:
            result = MonitorResult()
        else:
            result = self._odometry_monitor.update(frame, is_parked, base_reports_slip)
            if result.reason == MISMATCH_REASON:
                self._tilt_detector.request_check()
            result = result._replace(reason=self._tilt_detector.update(frame) or result.reason)
        self._is_holding = bool(result.reason) or result.is_suspect
        start, end = map(self._drift_offset.between, result.rejected)
        return result._replace(rejected=(start, end))
