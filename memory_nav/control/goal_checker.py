"""Ends a goal whose position is reached, after a turn to its heading."""

from memory_nav.control.config import GoalCheckerConfig
from memory_nav.control.controller import ControlOutput
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.path_follower import PathFollower
from memory_nav.core.geometry import STOP, normalize_angle
from memory_nav.core.status import State, Status


class GoalChecker:
    def __init__(self, face_goal: bool, path_follower: PathFollower, config: GoalCheckerConfig) -> None:
        self._face_goal = face_goal
        self._path_follower = path_follower
        self._config = config
        self.reset()

    @property
    def is_position_reached(self) -> bool:
        """It latches, so that the final turn cannot leave the tolerance."""
        return self._reached_time is not None

    def reset(self) -> None:
        self._reached_time: float | None = None

    def finish_goal(self, now: float, yaw_error: float, collision_checker: FootprintCollisionChecker) -> ControlOutput:
        """Call it once the position is reached. `yaw_error`: radians from the robot's heading to the goal's."""
        if self._reached_time is None:
            self._reached_time = now
        yaw_error = normalize_angle(yaw_error)
        if not self._face_goal or abs(yaw_error) < self._config.yaw_tolerance_rad:
            return ControlOutput(STOP, Status(State.ARRIVED))
        turn = self._path_follower.compute_safe_turn(yaw_error, collision_checker)
        if turn is None or now - self._reached_time > self._config.rotation_timeout_s:
            return ControlOutput(STOP, Status(State.ARRIVED, "could not turn to the goal's heading"))
        return ControlOutput(turn)
