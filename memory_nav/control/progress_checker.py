"""Detects a lack of progress towards one goal."""

import math

from memory_nav.control.config import ProgressCheckerConfig
from memory_nav.core.geometry import Pose, Velocity

NO_NEW_CELL_REASON = "no route found: the robot is only covering old ground"


class ProgressChecker:
    """Times are seconds on the executor's clock."""

    def __init__(self, config: ProgressCheckerConfig) -> None:
        self.last_new_cell_time = 0.0
        self._config = config
        self._visited_cells: set[tuple[int, int]] = set()
        self.reset()

    def reset(self) -> None:
        self._halted_duration = 0.0
        self.reset_baseline()

    def reset_baseline(self) -> None:
        self._baseline: tuple[Pose, float] | None = None

    def force_stuck(self) -> None:
        """The next `is_stuck` is true if the robot is halted."""
        self._halted_duration = math.inf

    def record_visit(self, now: float, pose: Pose) -> bool:
        """Returns whether `pose` lies in a 1 m cell that was not visited before."""
        if (cell := (math.floor(pose.x), math.floor(pose.y))) in self._visited_cells:
            return False
        self._visited_cells.add(cell)
        self.last_new_cell_time = now
        return True

    def is_stuck(self, now: float, dt: float, pose: Pose, command: Velocity) -> bool:
        config = self._config
        if self._baseline is None or pose.distance_to(self._baseline[0]) > config.min_progress_m:
            self._baseline = pose, now
        is_halted = (
            abs(command.linear) < config.max_halted_speed_m_s
            and abs(command.angular) < config.max_halted_turn_rate_rad_s
        )
        self._halted_duration = self._halted_duration + dt if is_halted else 0.0
        return self._halted_duration > config.halt_timeout_s or now - self._baseline[1] > config.progress_timeout_s
