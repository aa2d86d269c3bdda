"""Compares wheel odometry with the images. After a conflict it holds the robot, and then decides on the cause."""

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from memory_nav.core.geometry import Pose
from memory_nav.perception.camera_diagnosis import FLIPPED_IMAGE_REASON, diagnose_latency, diagnose_yaw_scale
from memory_nav.perception.config import PerceptionConfig
from memory_nav.perception.conflict_detector import Conflict, ConflictDetector, ConflictType, sum_yaw_error
from memory_nav.perception.image_comparison import ImageComparator
from memory_nav.perception.occlusion_detector import OCCLUSION_REASON, is_newly_occluded
from memory_nav.perception.visual_odometry import VisualFrame

_STATIC_VIEW_REASON = "the wheels turn, but the image does not change: they slip, or the camera is frozen"
_STALL_REASON = "the camera is frozen, or the robot is stuck: the image does not change, whichever way the wheels turn"
MISMATCH_REASON = "the camera disagrees with odometry: something blocks the view, or the robot is being carried"
_KIDNAP_REASON = (
    "the robot was carried, or its camera was moved or covered: odometry predicts another view; call locate"
)


class MonitorEvent(Enum):
    NONE = auto()
    SLIP = auto()  # the robot did not make the motion in `rejected`
    STALL = auto()  # the same, but in no direction, so an obstacle ahead does not explain it
    SLIP_REVOKED = auto()  # it did make it, and the stream had stalled; `rejected` is the reverse motion
    LOST = auto()  # odometry cannot be confirmed; the monitor starts again


class MonitorResult(NamedTuple):
    """While there is a `reason`, the robot must stand still and the frame must not be mapped."""

    reason: str = ""
    event: MonitorEvent = MonitorEvent.NONE
    rejected: tuple[Pose, Pose] = (Pose(), Pose())  # odometry's poses at the start and the end
    is_suspect: bool = False  # one outlier frame: it must not be used, but is no reason to stop


@dataclass
class _UnconfirmedSlip:
    """Slip and a stalled stream look the same until the view changes again."""

    start: VisualFrame
    end: VisualFrame
    step: Pose
    static_views: list[VisualFrame]  # several, since a driver may cycle through stale buffers
    max_change: float  # squared gray levels, from the most similar of them
    is_stalled: bool = False

    def has_view_changed(self, frame: VisualFrame, comparator: ImageComparator) -> bool:
        return all(comparator.measure_widespread_change(view, frame) > self.max_change for view in self.static_views)


class OdometryMonitor:
    def __init__(self, comparator: ImageComparator, config: PerceptionConfig) -> None:
        self._comparator = comparator
        self._config = config.odometry_monitor
        self._diagnosis_config = config.camera_diagnosis
        self._occlusion_config = config.occlusion_detector
        self._detector = ConflictDetector(comparator, config)
        self._samples = self._detector.samples
        self._poses: deque[tuple[float, Pose]] = deque(maxlen=self._config.history_frame_count)
        self._conflict: Conflict | None = None
        self._slip: _UnconfirmedSlip | None = None

    def reset(self) -> None:
        self._samples.clear()
        self._poses.clear()
        self._conflict = None
        self._slip = None

    def add_pose(self, stamp: float, pose: Pose) -> None:
        """Odometry at every frame's stamp, also for the frames that are not given to `update`."""
        self._poses.append((stamp, pose))

    def update(self, frame: VisualFrame, is_parked: bool, base_reports_slip: bool) -> MonitorResult:
        previous = self._samples[-1].frame if self._samples else None
        if not previous or frame.stamp <= previous.stamp or frame.image.intrinsics != previous.image.intrinsics:
            self.reset()
            self._detector.add_frame(frame)
            return MonitorResult()
        sample = self._detector.add_frame(frame)
        dt = frame.stamp - previous.stamp
        if self._conflict:
            self._conflict.duration += min(dt, self._config.max_frame_gap_s)
            self._conflict.samples.append(sample)
            result = self._resolve_conflict(self._conflict, frame)
        elif self._slip and (dt > self._config.max_frame_gap_s or self._slip.has_view_changed(frame, self._comparator)):
            result = self._confirm_slip(self._slip, frame)
        elif sample.step.yaw and sample.yaw and (reason := diagnose_yaw_scale(self._samples, self._diagnosis_config)):
            result = MonitorResult(reason, MonitorEvent.LOST)
        else:
            result = self._detect_conflict(frame, is_parked, base_reports_slip)
        if result.event is MonitorEvent.LOST:
            self.reset()
        return result

    def _detect_conflict(self, frame: VisualFrame, is_parked: bool, base_reports_slip: bool) -> MonitorResult:
        if not (slip := self._slip):
            self._conflict = self._detector.detect_conflict(is_parked, base_reports_slip)
        elif slip.end.pose.is_apart_from(frame.pose, *self._config.static_baselines[0]):
            noise = slip.max_change / self._config.max_noise_ratio
            if self._detector.contradicts_odometry(slip.end, frame, 0.0, noise):
                self._conflict = Conflict(ConflictType.STATIC, [slip.end], static_change=slip.max_change)
        if self._conflict and self._conflict.conflict_type is ConflictType.CUT:
            return MonitorResult(is_suspect=True)
        return MonitorResult(self._get_hold_reason())

    def _get_hold_reason(self) -> str:
        if self._slip and self._slip.is_stalled:
            return _STALL_REASON
        if self._conflict:
            return _STATIC_VIEW_REASON if self._conflict.conflict_type is ConflictType.STATIC else MISMATCH_REASON
        return ""

    def _resolve_conflict(self, conflict: Conflict, frame: VisualFrame) -> MonitorResult:
        config = self._config
        is_cut = conflict.conflict_type is ConflictType.CUT
        reason = diagnose_latency(self._samples, self._poses, self._diagnosis_config)
        if reason := reason or diagnose_yaw_scale(self._samples, self._diagnosis_config, has_conflict=True):
            return MonitorResult(reason, MonitorEvent.LOST)
        reference = conflict.references[0]
        since_reference = [sample for sample in self._samples if sample.frame.stamp > reference.stamp]
        is_yaw_confirmed = sum_yaw_error(since_reference) < config.max_yaw_error_rad / 2
        scene_matches = (self._detector.is_same_scene(view, frame) for view in conflict.references)
        if is_cut and is_yaw_confirmed and any(scene_matches):
            self._conflict = None
            return MonitorResult()
        if conflict.duration < (config.occlusion_timeout_s if is_cut else config.hold_duration_s):
            return MonitorResult(self._get_hold_reason())
        step = reference.pose.between(frame.pose)
        if conflict.conflict_type is ConflictType.STATIC:
            if (true_yaw := self._find_slip_yaw(conflict, frame)) is not None:
                return self._end_conflict(self._report_slip(reference, frame, true_yaw))
            if abs(step.x) > config.max_reference_distance_m:
                return self._end_conflict()  # it was teleoperated further, and the view followed
        if is_yaw_confirmed and self._detector.is_same_scene(reference, frame):
            return self._end_conflict()
        is_drift = conflict.conflict_type is ConflictType.DRIFT
        if is_drift and is_yaw_confirmed and self._is_stationary(conflict, frame):
            return self._end_conflict()  # a robot that is being carried does not stop with its wheels
        if is_cut and is_yaw_confirmed and abs(step.yaw) > 2 * config.max_cut_turn_rad:
            return self._end_conflict()  # it turned too far while braking for the views to be compared
        mirrored_score = self._detector.score_pose(reference, frame, step._replace(yaw=-step.yaw))
        if abs(step.yaw) > config.min_mirrored_yaw_rad and mirrored_score > config.min_searched_similarity:
            return MonitorResult(FLIPPED_IMAGE_REASON, MonitorEvent.LOST)
        is_occluded = is_cut and is_newly_occluded(reference, frame, self._occlusion_config)
        return MonitorResult(OCCLUSION_REASON if is_occluded else _KIDNAP_REASON, MonitorEvent.LOST)

    def _is_stationary(self, conflict: Conflict, frame: VisualFrame) -> bool:
        return self._detector.score_pose(conflict.samples[0].frame, frame) >= self._config.min_searched_similarity

    def _find_slip_yaw(self, conflict: Conflict, frame: VisualFrame) -> float | None:
        """Radians that the robot turned in place since the reference, or None if it did move as odometry says."""
        config = self._config
        max_change = 2 * config.max_noise_ratio * conflict.static_change + config.min_change_gray2
        change = self._comparator.measure_change(conflict.samples[0].frame, frame)
        if change <= max_change or (self._slip and not self._slip.has_view_changed(frame, self._comparator)):
            return conflict.true_yaw
        reference = conflict.references[0]
        true_yaw = conflict.true_yaw + sum(sample.yaw or 0.0 for sample in conflict.samples)
        moved_score = self._detector.score_pose(reference, frame)
        slipped_score = self._detector.score_pose(reference, frame, Pose(yaw=true_yaw))
        return true_yaw if slipped_score >= max(moved_score, config.min_similarity) else None

    def _end_conflict(self, result: MonitorResult = MonitorResult()) -> MonitorResult:
        self._conflict = None
        self._detector.accept_history()
        return result

    def _report_slip(self, start: VisualFrame, end: VisualFrame, true_yaw: float) -> MonitorResult:
        step = start.pose.between(end.pose)
        if slip := self._slip:
            is_same_direction = step.x * slip.step.x > 0 and abs(step.yaw) < self._config.static_baselines[0][1]
            slip.is_stalled |= not is_same_direction
            rejected = slip.end.pose, end.pose
            slip.end = end
        else:
            is_live = abs(true_yaw) > self._config.min_live_yaw_rad
            views = [sample.frame for sample in list(self._samples)[-self._config.static_view_count :]]
            noise = min(self._comparator.measure_widespread_change(view, end) for view in views[:-1])
            max_change = self._config.max_noise_ratio * noise + self._config.min_change_gray2
            self._slip = None if is_live else _UnconfirmedSlip(start, end, step, views[::-1], max_change)
            rejected = start.pose.compose(Pose(yaw=true_yaw)), end.pose
        if slip and slip.is_stalled:
            return MonitorResult(_STALL_REASON, MonitorEvent.STALL, rejected)
        return MonitorResult(_STATIC_VIEW_REASON, MonitorEvent.SLIP, rejected)

    def _confirm_slip(self, slip: _UnconfirmedSlip, frame: VisualFrame) -> MonitorResult:
        """Once the view changes: a live camera continues from the static view, and a stalled one jumps ahead."""
        self._slip = None
        slipped_score = self._detector.score_pose(slip.end, frame)
        stalled_score = self._detector.score_pose(slip.start, frame)
        bias = self._config.stall_similarity_bias * slip.is_stalled
        if stalled_score > max(slipped_score - bias, self._config.min_similarity):
            return self._end_conflict(MonitorResult("", MonitorEvent.SLIP_REVOKED, (slip.end.pose, slip.start.pose)))
        return MonitorResult()
