"""Faults of wheel odometry that show without an image: a restarted driver, and heading drift at rest."""

from collections import deque
from collections.abc import Sequence

from memory_nav.core.geometry import Pose, Velocity, normalize_angle
from memory_nav.perception.config import HeadingDriftConfig, SynchronizerConfig


def is_restart(history: Sequence[tuple[float, Pose]], stamp: float, pose: Pose, config: SynchronizerConfig) -> bool:
    """Whether `pose` is at the origin, and the last velocity in the odometry `history` could not have led there."""
    if pose.distance_to(Pose()) > config.restart_radius_m:
        return False
    last_stamp, last_pose = history[-1]
    older = (entry for entry in reversed(history) if last_stamp - entry[0] >= config.velocity_baseline_s)
    older_stamp, older_pose = next(older, history[0])
    if last_stamp == older_stamp:
        return False
    step = older_pose.between(last_pose)
    velocity = Velocity(step.x / (last_stamp - older_stamp), step.yaw / (last_stamp - older_stamp))
    duration = min(abs(stamp - last_stamp), config.max_prediction_s)
    predictions = (last_pose.integrate_velocity(velocity, duration * index / 10) for index in range(11))
    return all(pose.is_apart_from(prediction, *config.restart_tolerance) for prediction in predictions)


class HeadingDriftDetector:
    """Finds a gyroscope's bias while the robot is parked. It needs no image: a docked TurtleBot4 sends none."""

    def __init__(self, config: HeadingDriftConfig) -> None:
        self._config = config
        self._window_starts: deque[tuple[float, Pose]] = deque(maxlen=4)

    def update(self, stamp: float, pose: Pose) -> tuple[Pose, Pose] | None:
        """Two poses between which the robot did not move. Rest on both sides shows that they hold no part of a turn."""
        starts = self._window_starts
        if starts:
            elapsed = stamp - starts[-1][0]
            max_turn = self._config.max_drift_rate_rad_s * max(elapsed, self._config.window_s)
            has_turned = abs(normalize_angle(pose.yaw - starts[-1][1].yaw)) > max_turn
            if elapsed < 0 or has_turned or pose.distance_to(starts[-1][1]) > self._config.rest_tolerance_m:
                starts.clear()
            elif elapsed < self._config.window_s:
                return None
        starts.append((stamp, pose))
        return (starts[1][1], starts[2][1]) if len(starts) == starts.maxlen and starts[1][1] != starts[2][1] else None
