"""An expert for MiniGrid's Memory task: return to observe the cue object, then go to the matching object."""

from typing import Any

_LEFT, _RIGHT, _FORWARD = range(3)
_EAST, _SOUTH, _WEST, _NORTH = range(4)


class MemoryTeacher:
    """Follows the protocol of `GymTaskAdapter`, and is called once before each step. Saved policies store its path."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._has_seen_cue = False

    def __call__(self) -> int:
        env = self._env
        x, y = env.agent_pos
        goal_x, goal_y = env.success_pos
        center_row = env.height // 2
        self._has_seen_cue = self._has_seen_cue or self._is_visible(1, center_row - 1)
        if y != center_row:
            target_heading = _NORTH if y > center_row else _SOUTH
        elif not self._has_seen_cue:
            target_heading = _WEST
        else:
            target_heading = _EAST if x < goal_x else _NORTH if goal_y < center_row else _SOUTH
        return (_FORWARD, _RIGHT, _LEFT, _LEFT)[(target_heading - env.agent_dir) % 4]

    @property
    def hint(self) -> float:
        """The auxiliary target: 1 for a key, -1 for another object, and 0 before the cue is observed."""
        return self._has_seen_cue * (1.0 if self._env.grid.get(1, self._env.height // 2 - 1).type == "key" else -1.0)

    def _is_visible(self, x: int, y: int) -> bool:
        return self._env.in_view(x, y) and self._env.agent_sees(x, y)
