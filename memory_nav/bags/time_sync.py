"""Converts the recorder's clock and each sensor's to one timeline, in seconds from the bag's start."""

from __future__ import annotations

import numpy as np

from memory_nav.bags import messages
from memory_nav.bags.reader import Bag, Topic
from memory_nav.core.sensor_data import MAX_FRAME_LAG_S, MAX_FRAME_LEAD_S

_MAX_JITTER_S = 1.0
_MAX_OUTLIER_FRACTION = 0.05
_MAX_REPEATED_STAMP_FRACTION = 0.75
_MIN_SYNCHRONIZED_FRACTION = 0.9  # of a sensor's stamps, within the lead and lag limits of the odometry's


class Timeline:
    """ROS time during the recording: /clock if that was recorded, and otherwise the recorder's clock."""

    def __init__(self, bag: Bag) -> None:
        self._recorder_start_ns = self.start_ns = min(topic.first_record.time for topic in bag.topics)
        self._clock_samples: tuple[np.ndarray, np.ndarray] | None = None
        for topic in bag.topics:
            stamps = np.array(topic.stamps)
            if topic.message_type == messages.CLOCK and len(np.unique(stamps)) > 1 and (np.diff(stamps) >= 0).all():
                self.start_ns = int(stamps[0])
                recorder_times_s = (np.array(topic.times) - self._recorder_start_ns) / 1e9
                self._clock_samples = recorder_times_s, (stamps - self.start_ns) / 1e9

    def convert_recorder_times(self, times_ns: np.ndarray | int) -> np.ndarray:
        elapsed_s = np.subtract(times_ns, self._recorder_start_ns) / 1e9
        return np.interp(elapsed_s, *self._clock_samples) if self._clock_samples else elapsed_s


class SensorClock:
    """Shifts a sensor's stamps onto the timeline. A sensor that is synchronized with odometry shares its shift.

    Stamps that stall, jump or drift are replaced by arrival times. `offset` and `lead` are the median seconds
    by which the stamps are ahead of the timeline and of the odometry.
    """

    def __init__(self, topic: Topic, timeline: Timeline, odometry: SensorClock | None = None) -> None:
        self.arrival_times = timeline.convert_recorder_times(np.array(topic.times))
        self._stamps_ns = np.array(topic.stamps)
        elapsed_ns = self._stamps_ns - timeline.start_ns
        self.offsets = elapsed_ns / 1e9 - self.arrival_times
        self.offset = float(np.median(self.offsets))
        intervals_ns = np.diff(self._stamps_ns, prepend=self._stamps_ns[0] - 1)
        self.is_steady = bool(
            (np.abs(self.offsets - self.offset) > _MAX_JITTER_S).mean() < _MAX_OUTLIER_FRACTION
            and (intervals_ns == 0).mean() < _MAX_REPEATED_STAMP_FRACTION
            and (intervals_ns > -_MAX_JITTER_S * 1e9).all()
        )
        self.lead = 0.0
        self.is_synchronized = True
        self.origin_ns: int = timeline.start_ns + int(np.median(elapsed_ns - np.rint(1e9 * self.arrival_times)))
        if odometry:
            leads = self.offsets - np.interp(self.arrival_times, odometry.arrival_times, odometry.offsets)
            self.lead = float(np.median(leads))
            is_within_limits = (leads >= -MAX_FRAME_LAG_S) & (leads <= MAX_FRAME_LEAD_S)
            self.is_synchronized = bool(is_within_limits.mean() >= _MIN_SYNCHRONIZED_FRACTION)
            if self.is_synchronized and odometry.is_steady:
                self.origin_ns = odometry.origin_ns

    @property
    def stamps(self) -> np.ndarray:
        return (self._stamps_ns - self.origin_ns) / 1e9 if self.is_steady else self.arrival_times

    def convert_stamp(self, stamp_ns: int, arrival_time: float) -> float:
        return (stamp_ns - self.origin_ns) / 1e9 if self.is_steady else arrival_time
