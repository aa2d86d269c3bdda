"""Tasks on a grid of tiles, with two goals and a cue that indicates the correct one."""

import numpy as np

from memory_nav.sim.tasks.base import Task, TaskConfig

FORWARD, LEFT, RIGHT = range(3)
NORTH, EAST, SOUTH, WEST = range(4)
HEADING_OFFSETS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # (row, column), by heading
# Tiles below WALL are traversable. Tiles above WALL block motion but not the view.
FLOOR, RED_GOAL, BLUE_GOAL, WALL, YELLOW, GREEN, BARRIER = range(7)
COLORS = np.array(
    [(150, 150, 150), (220, 40, 40), (50, 80, 230), (150, 110, 80), (240, 220, 40), (40, 170, 60), (150, 150, 150)],
    np.uint8,
)
TURN_BY_ACTION = np.array([0, -1, 1])


def select_actions_toward(heading: np.ndarray, target_heading: np.ndarray) -> np.ndarray:
    return np.array([FORWARD, RIGHT, LEFT, LEFT])[(target_heading - heading) % 4]


def sample_indicator_and_goal(rng: np.random.Generator) -> tuple[int, int]:
    return ((YELLOW, RED_GOAL), (GREEN, BLUE_GOAL))[rng.integers(2)]


class GridTask(Task):
    step_cost = 0.04

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        self.tiles = np.full((batch_size, *self._get_grid_shape()), WALL, np.uint8)
        self.position = np.ones((batch_size, 2), np.int64)
        self.heading = np.zeros(batch_size, np.int64)
        self.correct_goal = np.zeros(batch_size, np.uint8)

    def _get_grid_shape(self) -> tuple[int, int]:
        raise NotImplementedError

    def get_adjacent_tiles(self, heading: np.ndarray) -> np.ndarray:
        rows, columns = (self.position + HEADING_OFFSETS[heading % 4]).T
        return self.tiles[self.rows, rows, columns]

    def step(self, actions: np.ndarray) -> np.ndarray:
        is_active = ~self.is_done
        tile_ahead = self.get_adjacent_tiles(self.heading)
        is_moving = is_active & (actions == FORWARD) & (tile_ahead < WALL)
        self.position += HEADING_OFFSETS[self.heading] * is_moving[:, None]
        self.heading = (self.heading + is_active * TURN_BY_ACTION[actions]) % 4
        is_at_goal = is_moving & (tile_ahead != FLOOR)
        is_success = is_at_goal & (tile_ahead == self.correct_goal)
        self.is_done |= is_at_goal
        self.success += is_success
        return 2.0 * is_success - is_at_goal - self.step_cost * is_active
