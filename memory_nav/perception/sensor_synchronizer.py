"""Pairs camera frames with odometry poses, and detects input timeouts."""

import bisect
import math
from collections import deque

from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.core.sensor_data import (
    FRAME_PERIOD_S,
    MAX_FRAME_LAG_S,
    MAX_FRAME_LEAD_S,
    CameraFrame,
    is_odometry_jump,
)
from memory_nav.core.status import Reason, ReasonCode
from memory_nav.perception.config import SynchronizerConfig
from memory_nav.perception.odometry_faults import is_restart


class SensorSynchronizer:
    """Times are in seconds. `now` is the caller's clock, for timeouts; stamps are the sensors', for pairing.

    Poses are the base's, in the odom frame.
    """

    def __init__(self, timeout: float, config: SynchronizerConfig = SynchronizerConfig()) -> None:
        self.skipped_frame_count = 0
        self._timeout = timeout
        self._config = config
        self._odometry: deque[tuple[float, Pose]] = deque(maxlen=400)
        self._pending_frame: CameraFrame | None = None
        self._processed_stamp = -math.inf
        self._odometry_time = self._frame_time = -math.inf
        self._odometry_fault = self._frame_fault = ""

    @property
    def pose(self) -> Pose | None:
        return self._odometry[-1][1] if self._odometry else None

    @property
    def expiry_time(self) -> float:
        """When a command computed from the current inputs stops being safe."""
        return min(self._odometry_time, self._frame_time) + self._timeout

    def add_odometry(self, now: float, stamp: float, pose: Pose) -> bool:
        """Returns whether the pose jumped, which invalidates every stored odom position."""
        if not (pose.is_finite() and math.isfinite(stamp)):
            self._odometry_fault = "odometry is not finite"
            return False
        has_jumped = False
        if self._odometry:
            last_stamp, last_pose = self._odometry[-1]
            turn = normalize_angle(pose.yaw - last_pose.yaw)
            has_jumped = bool(is_odometry_jump(last_pose.distance_to(pose), turn, stamp - last_stamp))
            has_jumped = has_jumped or is_restart(self._odometry, stamp, pose, self._config)
            if stamp == last_stamp and not has_jumped:
                return False  # a duplicate message must not reset the timeout
            if has_jumped or stamp < last_stamp:
                self._odometry.clear()
        self._odometry.append((stamp, pose))
        self._odometry_time = now
        self._odometry_fault = ""
        return has_jumped

    def add_frame(self, frame: CameraFrame) -> None:
        self.skipped_frame_count += self._pending_frame is not None
        self._pending_frame = frame

    def reject_frame(self, reason: str) -> None:
        self.skipped_frame_count += 1
        self._frame_fault = reason

    def is_rate_limited(self, stamp: float) -> bool:
        return 0 <= stamp - self._processed_stamp < FRAME_PERIOD_S - self._config.rate_tolerance_s

    def pop_frame(self, now: float) -> tuple[CameraFrame, Pose] | None:
        """The newest frame and its pose, at most once in FRAME_PERIOD_S."""
        frame = self._pending_frame
        if frame is None or not self._odometry or self.is_rate_limited(frame.stamp):
            return None
        self._pending_frame = None
        lead = frame.stamp - self._odometry[-1][0]
        if not -MAX_FRAME_LAG_S <= lead <= MAX_FRAME_LEAD_S:
            direction = "after" if lead > 0 else "before"
            self.reject_frame(f"images are stamped {abs(lead):.1f} s {direction} the newest odometry")
            return None
        self._processed_stamp = frame.stamp
        self._frame_time = now
        self._frame_fault = ""
        return frame, self._interpolate_pose(frame.stamp)

    def get_input_fault(self, now: float) -> str:
        """Why the robot must not move, or an empty string."""
        if self._odometry_fault:
            return self._odometry_fault
        if not abs(now - self._odometry_time) <= self._timeout:
            return Reason("odometry is stale" if self._odometry else "no odometry yet", ReasonCode.ODOMETRY_TIMEOUT)
        if self._frame_fault:
            return self._frame_fault
        if not abs(now - self._frame_time) <= self._timeout:
            text = "images are stale" if math.isfinite(self._frame_time) else "no image yet"
            return Reason(text, ReasonCode.IMAGE_TIMEOUT)
        return ""

    def get_past_pose(self, age: float) -> Pose:
        """The pose `age` before the newest odometry, or the newest pose if `age` exceeds `max_look_back_s`."""
        return self._interpolate_pose(self._odometry[-1][0] - (age if 0 < age < self._config.max_look_back_s else 0.0))

    def get_measured_pose(self, stamp: float) -> Pose | None:
        """The pose at `stamp`, if odometry from before and after it is buffered."""
        return self._interpolate_pose(stamp) if self._odometry[0][0] <= stamp <= self._odometry[-1][0] else None

    def _interpolate_pose(self, stamp: float) -> Pose:
        if len(self._odometry) == 1:
            return self._odometry[0][1]
        index = min(max(bisect.bisect(self._odometry, stamp, key=lambda entry: entry[0]), 1), len(self._odometry) - 1)
        start_stamp, start_pose = self._odometry[index - 1]
        end_stamp, end_pose = self._odometry[index]
        return start_pose.interpolate(end_pose, min(max((stamp - start_stamp) / (end_stamp - start_stamp), 0.0), 6.0))
