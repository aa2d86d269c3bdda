"""Buffers the recent image motion and odometry, and detects conflicts between them."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import pairwise, takewhile

from memory_nav.core.geometry import Pose
from memory_nav.perception.camera_diagnosis import MotionSample
from memory_nav.perception.config import PerceptionConfig
from memory_nav.perception.image_comparison import ImageComparator
from memory_nav.perception.visual_odometry import ImageMotion, VisualFrame, estimate_motion

_MAX_LIFT_FRACTION = 0.5  # one frame at most doubles the height, which bounds the effect of a bad fit


class ConflictType(Enum):
    STATIC = auto()  # odometry moved, and the view did not
    CUT = auto()  # the view changed at once
    DRIFT = auto()  # both moved, differently


@dataclass
class Conflict:
    conflict_type: ConflictType
    references: list[VisualFrame]  # from before it, newest first
    true_yaw: float = 0.0  # radians from the first reference to the conflict's first frame
    static_change: float = 0.0  # squared gray levels of image change that meant no motion
    samples: list[MotionSample] = field(default_factory=list)  # since then
    duration: float = 0.0  # seconds


def sum_yaw_error(samples: list[MotionSample]) -> float:
    """Radians of turn that the images show and odometry lacks. Glare and repeating patterns can hide a real turn."""
    pairs = [(yaw, step.yaw) for _, step, _, yaw in samples if yaw is not None]
    excess = sum(yaw - min(max(yaw, min(expected, 0)), max(expected, 0)) for yaw, expected in pairs)
    return min(abs(excess), abs(sum(yaw - expected for yaw, expected in pairs)))


class ConflictDetector:
    def __init__(self, comparator: ImageComparator, config: PerceptionConfig) -> None:
        self.samples: deque[MotionSample] = deque(maxlen=config.odometry_monitor.history_frame_count)
        self._comparator = comparator
        self._config = config.odometry_monitor
        self._flow_config = config.visual_odometry
        self._checked_since = -math.inf

    def add_frame(self, frame: VisualFrame) -> MotionSample:
        if self.samples:
            previous = self.samples[-1].frame
            motion = estimate_motion(previous, frame, self._comparator.lever_arm, self._flow_config)
            yaw = motion.yaw if motion and self._is_reliable(motion) else self._comparator.estimate_yaw(previous, frame)
            self.samples.append(MotionSample(frame, previous.pose.between(frame.pose), motion, yaw))
        else:
            self.samples.append(MotionSample(frame, Pose(), None, None))
            self.accept_history()
        return self.samples[-1]

    def accept_history(self) -> None:
        """No later conflict reaches back before the newest frame."""
        self._checked_since = self.samples[-1].frame.stamp

    def detect_conflict(self, is_parked: bool, base_reports_slip: bool) -> Conflict | None:
        if not self.samples[-1].step.is_apart_from(Pose(), *self._config.rest_tolerance):
            if is_parked:
                self.accept_history()  # the kidnap detector monitors a parked robot
                return None
        elif conflict := self._detect_static_view(base_reports_slip):
            return conflict
        return self._detect_drift() or self._detect_cut()

    def _get_recent_samples(self, duration: float) -> list[MotionSample]:
        """Newest first."""
        oldest = max(self._checked_since, self.samples[-1].frame.stamp - duration)
        return list(takewhile(lambda sample: sample.frame.stamp >= oldest, reversed(self.samples)))

    def _is_reliable(self, motion: ImageMotion | None) -> bool:
        return motion is not None and motion.inlier_fraction >= self._config.min_inlier_fraction

    def _detect_static_view(self, base_reports_slip: bool) -> Conflict | None:
        config = self._config
        frame = self.samples[-1].frame
        for anchor, samples in self._find_anchors():
            yaw = sum(sample.motion.yaw if sample.motion else sample.yaw or 0.0 for sample in samples)
            # The flow's distance rules nothing out: in a bare view, it misses the jump back of cycling stale buffers.
            if abs(yaw) > config.max_slip_yaw_rad:
                return None
            true_yaw = yaw if abs(yaw) > config.min_slip_yaw_rad else 0.0
            change = self._comparator.measure_change(anchor, frame, true_yaw)
            # Motion changes the image more over the baseline than over one frame. Noise does not.
            noise = self._comparator.measure_change(samples[1].frame, frame, true_yaw / len(samples))
            if change > config.max_noise_ratio * noise + config.min_change_gray2:
                return None
            if base_reports_slip or self.contradicts_odometry(anchor, frame, true_yaw, change):
                onset, earlier_yaw = self._find_onset(anchor, change)
                return Conflict(ConflictType.STATIC, [onset], earlier_yaw + true_yaw, max(change, noise))
        return None

    def contradicts_odometry(self, anchor: VisualFrame, frame: VisualFrame, true_yaw: float, change: float) -> bool:
        """Whether `change`, in squared gray levels, is too small for odometry's motion less `true_yaw` radians."""
        config = self._config
        step = anchor.pose.between(frame.pose)
        missing_yaw = step.yaw - true_yaw
        if abs(missing_yaw) < config.max_slip_yaw_rad:
            missing_yaw = 0.0
        elif abs(missing_yaw) < config.min_missing_yaw_rad:
            return False  # for a single edge, a slight turn and driving ahead can cancel
        expected = self._comparator.predict_change(anchor, step.x, missing_yaw)
        # A turn that was fitted to the images may have absorbed some of the change.
        if change + config.min_change_gray2 >= config.max_static_ratio * expected / (3 if true_yaw else 1):
            return False
        shading_change = self._comparator.measure_shading_change(anchor, frame, true_yaw)
        return shading_change < config.max_shading_change_gray2 + change / 2

    def _find_onset(self, anchor: VisualFrame, change: float) -> tuple[VisualFrame, float]:
        """The frame at which the robot stopped advancing, and the radians that it turned from there to `anchor`."""
        config = self._config
        comparator = self._comparator
        onset = anchor, 0.0
        max_change = config.max_onset_change_ratio * change
        for frame, *_ in self._get_recent_samples(config.max_onset_age_s):
            if frame.stamp >= anchor.stamp:
                continue
            step = frame.pose.between(anchor.pose)
            if comparator.measure_change(frame, anchor) <= max_change:
                onset = frame, 0.0
            elif config.min_slip_yaw_rad < abs(step.yaw) < config.max_cut_turn_rad:  # a blocked base may still pivot
                advance_change = config.max_static_ratio * comparator.predict_change(frame, step.x, 0.0)
                if comparator.measure_change(frame, anchor, step.yaw) <= max_change + advance_change:
                    onset = frame, step.yaw
        return onset

    def _find_anchors(self) -> Iterator[tuple[VisualFrame, list[MotionSample]]]:
        """For each baseline, the newest frame that far back, and the samples since then, newest first."""
        recent = self._get_recent_samples(math.inf)
        frame = recent[0].frame
        baselines = list(self._config.static_baselines)
        for index, (newer, (anchor, *_)) in enumerate(pairwise(recent), 1):
            if newer.frame.stamp - anchor.stamp > self._config.max_frame_gap_s:
                return  # during a gap, the view may have changed and changed back
            if index >= self._config.min_baseline_frame_count and anchor.pose.is_apart_from(frame.pose, *baselines[0]):
                yield anchor, recent[:index]
                del baselines[0]
                if not baselines:
                    return

    def _detect_cut(self) -> Conflict | None:
        config = self._config
        previous = self.samples[-2].frame
        frame, step, motion, yaw = self.samples[-1]
        dt = frame.stamp - previous.stamp
        max_step = config.max_cut_step_m * (4 if dt > config.max_frame_gap_s else 1)
        if self._is_reliable(motion) or abs(step.x) > max_step or abs(step.yaw) > config.max_cut_turn_rad:
            return None
        if self.is_same_scene(previous, frame) is not False:
            return None
        # Glare is stationary in the image, and stamps can be a frame off.
        yaws = [0.0, step.yaw - config.yaw_tolerance_rad, step.yaw + config.yaw_tolerance_rad]
        if yaw and abs(yaw - step.yaw) < config.max_stamp_yaw_rad:
            yaws.append(yaw)
        if any(self.score_pose(previous, frame, step._replace(yaw=angle)) >= config.min_similarity for angle in yaws):
            return None
        earlier = [sample.frame for sample in self._get_recent_samples(dt + config.reference_window_s)[4::4]]
        return Conflict(ConflictType.CUT, [previous, *earlier])

    def _detect_drift(self) -> Conflict | None:
        config = self._config
        recent = self._get_recent_samples(config.drift_window_s)
        pairs = [(step, motion) for _, step, motion, _ in recent[:-1] if motion and self._is_reliable(motion)]
        distance = sum(abs(step.x) for step, _ in pairs)
        # In a turn, a bad fit trades yaw for distance and lift.
        straight = [motion for step, motion in pairs if abs(step.yaw) < config.yaw_tolerance_rad]
        max_step = config.max_frame_distance_m
        visual_distance = sum(min(max(motion.distance, -max_step), max_step) for motion in straight)
        lift = 0.0
        height = recent[0].frame.camera_height
        for motion in reversed(straight):
            # The fit assumes the nominal height, so it gives each rise as a fraction of the height after that rise.
            fraction = min(motion.lift / height, _MAX_LIFT_FRACTION)
            if (rise := (height + lift) * fraction / (1 - fraction)) > config.min_frame_lift_m:
                lift += rise
        if (
            sum_yaw_error(recent[:-1]) > config.max_yaw_error_rad
            or abs(visual_distance) > config.max_extra_distance_m + config.max_distance_ratio * distance
            or lift > config.max_lift_m + config.max_slope * distance
        ):
            return Conflict(ConflictType.DRIFT, [recent[-1].frame])
        return None

    def is_same_scene(self, reference: VisualFrame, frame: VisualFrame) -> bool | None:
        """By odometry's motion, and allowing for a jolt in pitch. None if the images are inconclusive."""
        config = self._config
        gradients = self._comparator.align_gradients(reference, frame)
        if gradients is None or (similarity := self._comparator.correlate_gradients(gradients)) is None:
            return None
        if similarity >= config.min_similarity:
            return True
        if self._comparator.measure_shared_edges(gradients) > config.min_shared_edge_fraction:
            return True
        for pitch_degrees in config.jolt_pitches_deg:
            similarity = self._comparator.measure_similarity(reference, frame, math.radians(pitch_degrees))
            if similarity is None or similarity >= config.min_searched_similarity:
                return similarity is not None
        return False

    def score_pose(self, reference: VisualFrame, frame: VisualFrame, step: Pose | None = None) -> float:
        """The images' similarity if the robot moved by `step`, by default odometry's; -1 if they cannot be compared."""
        pose = reference.pose.compose(step or reference.pose.between(frame.pose))
        similarity = self._comparator.measure_similarity(reference, frame._replace(pose=pose))
        return -1.0 if similarity is None else similarity
