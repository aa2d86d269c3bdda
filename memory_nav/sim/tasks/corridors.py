"""I-Maze and pattern matching (Oh et al. 2016): observe a cue, traverse a corridor, and select the correct goal."""

import numpy as np
from numpy.random import Generator

from memory_nav.core.task_spec import TaskSpec
from memory_nav.sim.tasks import grid_task
from memory_nav.sim.tasks.base import ObservationBatch, TaskConfig
from memory_nav.sim.tasks.grid_renderer import IMAGE_SIZE, PALETTE, render_palette_indices
from memory_nav.sim.tasks.grid_task import BLUE_GOAL, EAST, GREEN, NORTH, RED_GOAL, SOUTH, WEST, YELLOW

_START = (2, 4)
_START_ROW, _START_COLUMN = _START
_SHUFFLED_PATTERNS = np.random.default_rng(0).permutation(2**9)
PATTERNS = dict(zip(("training", "validation", "evaluation"), np.split(_SHUFFLED_PATTERNS, [320, 384]), strict=True))


class _Corridor(grid_task.GridTask):
    """The size is the number of tiles between the start and the junction."""

    spec = TaskSpec((IMAGE_SIZE, IMAGE_SIZE, 3), 0, 3)
    allowed_sizes = range(2, 201)
    cue_headings: tuple[int, ...]

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        self._junction = np.zeros(batch_size, np.int64)
        self._observed_headings = np.zeros((batch_size, 4), bool)  # from the start tile, before this step

    def _get_grid_shape(self) -> tuple[int, int]:
        return _START_ROW + max(self.config.sizes) + 3, 2 * _START_COLUMN + 1

    def _place_cue(self, tiles: np.ndarray, rng: Generator) -> int:
        """Returns the goal tile that the cue indicates."""
        raise NotImplementedError

    def _reset_row(self, row: int, rng: Generator) -> None:
        tiles = self.tiles[row]
        junction = _START_ROW + self._sample_size(rng) + 1
        tiles[:] = grid_task.WALL
        tiles[_START_ROW:junction, _START_COLUMN] = grid_task.FLOOR
        tiles[junction, _START_COLUMN - 1 : _START_COLUMN + 2] = BLUE_GOAL, grid_task.FLOOR, RED_GOAL
        self.correct_goal[row] = self._place_cue(tiles, rng)
        self._junction[row] = junction
        self._observed_headings[row] = False
        self.position[row] = _START
        self.heading[row] = rng.integers(4)

    def _get_views(self) -> np.ndarray:
        return PALETTE.take(render_palette_indices(self.tiles, self.position, self.heading), 0)

    def observe(self) -> ObservationBatch:
        return super().observe()._replace(place=(self.position - _START).astype(np.float32))

    def step(self, actions: np.ndarray) -> np.ndarray:
        self._observed_headings |= self._get_start_heading_mask()
        return super().step(actions)

    def get_expert_actions(self) -> np.ndarray:
        goal_heading = np.where(self.correct_goal == RED_GOAL, EAST, WEST)
        target_heading = np.where(self.position[:, 0] == self._junction, goal_heading, SOUTH)
        observed = self._observed_headings | self._get_start_heading_mask()
        for heading in self.cue_headings:
            heading_to_cue = np.where(self.position[:, 0] == _START_ROW, heading, NORTH)
            target_heading = np.where(observed[:, heading], target_heading, heading_to_cue)
        return grid_task.select_actions_toward(self.heading, target_heading)

    def _get_start_heading_mask(self) -> np.ndarray:
        """(batch, 4): the one-hot heading on the start tile, and all false elsewhere."""
        return (self.position[:, :1] == _START_ROW) & (self.heading[:, None] == np.arange(4))


class IMaze(_Corridor):
    """A yellow tile beside the start indicates the red goal, and a green tile the blue goal."""

    cue_headings = (EAST,)

    def _place_cue(self, tiles: np.ndarray, rng: Generator) -> int:
        indicator, goal = grid_task.sample_indicator_and_goal(rng)
        tiles[_START_ROW, _START_COLUMN - 1] = grid_task.BARRIER
        tiles[_START_ROW, _START_COLUMN + 1] = indicator
        return goal

    def get_auxiliary_targets(self) -> np.ndarray:
        has_seen_cue = (self._observed_headings | self._get_start_heading_mask())[:, EAST]
        return np.where(self.correct_goal == RED_GOAL, 1.0, -1.0) * has_seen_cue

    def get_cue_masks(self) -> np.ndarray:
        is_first_view = (self._get_start_heading_mask() & ~self._observed_headings)[:, EAST]
        indices = render_palette_indices(self.tiles, self.position, self.heading)
        return np.isin(indices, (YELLOW, GREEN)) & is_first_view[:, None, None]


class PatternMatching(_Corridor):
    """Two rooms of 3x3 tiles. The blue goal is correct if they match. No pattern is in two splits."""

    cue_headings = (WEST, EAST)

    def _place_cue(self, tiles: np.ndarray, rng: Generator) -> int:
        codes = rng.choice(PATTERNS[self.split], 2, replace=False)
        is_match = rng.random() < 0.5
        bits = codes[[0, 0 if is_match else 1], None] >> np.arange(9) & 1
        east, west = np.where(bits, YELLOW, GREEN).reshape(2, 3, 3)
        tiles[_START_ROW - 1, _START_COLUMN] = grid_task.BARRIER
        tiles[_START_ROW - 1 : _START_ROW + 2, _START_COLUMN + 1 : _START_COLUMN + 4] = east
        tiles[_START_ROW - 1 : _START_ROW + 2, _START_COLUMN - 3 : _START_COLUMN] = west[::-1, ::-1]
        return BLUE_GOAL if is_match else RED_GOAL
