"""The base's own hazard signals: when they stop the robot, and which directions they forbid."""

import math
from collections.abc import Iterable

from memory_nav.control.config import HazardMonitorConfig
from memory_nav.core.sensor_data import Hazard, HazardType

SIGNAL_TIMEOUT_S = 1.0
_STOP_REASONS = {
    HazardType.BUMP: "the bumper touched something, which is now on the map",
    HazardType.CLIFF: "the base detected a cliff, which is now on the map",
}
KIDNAP_REASON = "the robot was picked up; put it down with 0.35 m clear around it, and call locate"


class HazardMonitor:
    """`now` is in seconds."""

    def __init__(self, config: HazardMonitorConfig) -> None:
        self._config = config
        self._hazards: frozenset[Hazard] = frozenset()
        self._receive_time = self._contact_time = -math.inf
        self._contact_reason = ""

    def update(self, now: float, hazards: Iterable[Hazard]) -> frozenset[Hazard]:
        """`hazards` is the complete active set. Returns those that have just become active."""
        previous = self._get_active(now)
        self._hazards = frozenset(hazards)
        self._receive_time = now
        for hazard in (onsets := self._hazards - previous):
            if hazard.hazard_type in _STOP_REASONS:
                self._contact_time = now
                self._contact_reason = _STOP_REASONS[hazard.hazard_type]
        return onsets

    def is_active(self, now: float, hazard_type: HazardType) -> bool:
        return any(hazard.hazard_type is hazard_type for hazard in self._get_active(now))

    def get_stop_reason(self, now: float) -> str:
        if self.is_active(now, HazardType.KIDNAP):
            return KIDNAP_REASON
        return self._contact_reason if abs(now - self._contact_time) < self._config.stop_duration_s else ""

    def get_speed_range(self, now: float) -> tuple[float, float]:
        """The permitted linear velocities, in m/s: none towards an active contact, or back past the base's limit."""
        cosines = [math.cos(hazard.bearing) for hazard in self._get_active(now) if hazard.hazard_type in _STOP_REASONS]
        threshold = self._config.min_front_cosine
        is_blocked_ahead = any(cosine >= threshold for cosine in cosines)
        is_blocked_behind = any(cosine < threshold for cosine in cosines) or self.is_active(
            now, HazardType.BACKUP_LIMIT
        )
        return 0.0 if is_blocked_behind else -math.inf, 0.0 if is_blocked_ahead else math.inf

    def _get_active(self, now: float) -> frozenset[Hazard]:
        return self._hazards if abs(now - self._receive_time) <= SIGNAL_TIMEOUT_S else frozenset()
