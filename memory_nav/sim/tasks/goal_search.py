"""Goal-Search (Parisotto and Salakhutdinov 2017): an indicator at the start of a maze specifies the goal."""

import numpy as np
from numba import njit
from numpy.random import Generator

from memory_nav.core.task_spec import TaskSpec
from memory_nav.sim.tasks import grid_task
from memory_nav.sim.tasks.base import ObservationBatch, TaskConfig
from memory_nav.sim.tasks.grid_task import BLUE_GOAL, FLOOR, FORWARD, HEADING_OFFSETS, LEFT, RED_GOAL, RIGHT, WALL

_VIEW_DEPTH_TILES = 15
_UNOBSERVED = 255
_CHANNELS = np.array([WALL, grid_task.YELLOW, grid_task.GREEN, RED_GOAL, BLUE_GOAL], np.uint8)


@njit(cache=True)
def _generate_maze(tiles: np.ndarray, size: int, wall_weights: np.ndarray) -> np.ndarray:
    """Writes a loop-free maze into `tiles` by Kruskal's algorithm. Returns its dead ends (n, 2), except the start."""
    cells_per_side = size // 2
    components = np.arange(cells_per_side * cells_per_side)
    tiles[:] = WALL
    tiles[1:size:2, 1:size:2] = FLOOR
    for wall in np.argsort(wall_weights):
        cell, is_down = divmod(wall, 2)
        row, column = divmod(cell, cells_per_side)
        if (row if is_down else column) < cells_per_side - 1:
            component = components[cell]
            other = components[cell + (cells_per_side if is_down else 1)]
            if component != other:
                components[components == other] = component
                tiles[2 * row + 1 + is_down, 2 * column + 2 - is_down] = FLOOR
    dead_ends = np.zeros(tiles.shape, np.bool_)
    for row in range(1, size, 2):
        for column in range(1, size, 2):
            dead_ends[row, column] = (tiles[row - 1 : row + 2, column - 1 : column + 2] == FLOOR).sum() == 2
    dead_ends[1, 1] = False
    return np.argwhere(dead_ends)


@njit(cache=True)
def _extract_patches(tiles: np.ndarray, positions: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """(batch, depth, 3): the agent's own row of three tiles, and those ahead as far as the first wall."""
    patches = np.full((len(tiles), _VIEW_DEPTH_TILES, 3), _UNOBSERVED, np.uint8)
    for n in range(len(tiles)):
        forward = HEADING_OFFSETS[headings[n]]
        right = HEADING_OFFSETS[(headings[n] + 1) % 4]
        for depth in range(_VIEW_DEPTH_TILES):
            row = positions[n, 0] + depth * forward[0]
            column = positions[n, 1] + depth * forward[1]
            if tiles[n, row, column] >= WALL:
                patches[n, depth, 1] = tiles[n, row, column]
                break
            for offset in range(-1, 2):
                patches[n, depth, offset + 1] = tiles[n, row + offset * right[0], column + offset * right[1]]
    return patches


class GoalSearch(grid_task.GridTask):
    """The size is the maze width, outer walls included. Both goals are in dead ends, so neither blocks the other."""

    spec = TaskSpec((_VIEW_DEPTH_TILES * 3 * len(_CHANNELS),), 8, 3)
    allowed_sizes = range(5, 32, 2)
    step_cost = 0.01

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        self._velocity = np.zeros((batch_size, 2), np.float32)  # tiles forward, and quarter turns to the right

    def _get_grid_shape(self) -> tuple[int, int]:
        return max(self.config.sizes), max(self.config.sizes)

    def _reset_row(self, row: int, rng: Generator) -> None:
        tiles = self.tiles[row]
        size = self._sample_size(rng)
        dead_ends = np.empty((0, 2))
        while len(dead_ends) < 2:
            dead_ends = _generate_maze(tiles, size, rng.random(2 * (size // 2) ** 2))
        tiles[tuple(rng.permutation(dead_ends)[:2].T)] = RED_GOAL, BLUE_GOAL
        tiles[1, 0], self.correct_goal[row] = grid_task.sample_indicator_and_goal(rng)
        self.position[row] = (1, 1)
        self.heading[row] = grid_task.SOUTH
        self._velocity[row] = 0

    def observe(self) -> ObservationBatch:
        patches = _extract_patches(self.tiles, self.position, self.heading)
        position = (self.position - 1).astype(np.float32)
        one_hot_heading = self.heading[:, None] == np.arange(4)
        features = np.column_stack([position / _VIEW_DEPTH_TILES, self._velocity, one_hot_heading])
        view = (patches[..., None] == _CHANNELS).reshape(self.batch_size, -1)
        return ObservationBatch(view.astype(np.float32), features.astype(np.float32), position)

    def step(self, actions: np.ndarray) -> np.ndarray:
        previous_position = self.position.copy()
        rewards = super().step(actions)
        self._velocity[:, 0] = (self.position != previous_position).any(1)
        self._velocity[:, 1] = grid_task.TURN_BY_ACTION[actions]
        return rewards

    def get_expert_actions(self) -> np.ndarray:
        """Right-hand wall following. The wrong goal counts as a wall; the correct goal is approached once visible."""
        is_front_free, is_right_free = (self.get_adjacent_tiles(self.heading + turn) == FLOOR for turn in (0, 1))
        tiles_ahead = _extract_patches(self.tiles, self.position, self.heading)[:, :, 1]
        is_goal_visible = (tiles_ahead == self.correct_goal[:, None]).any(1)
        should_turn_right = is_right_free & (self._velocity[:, 1] != 1)
        return np.select([is_goal_visible, should_turn_right, is_front_free], [FORWARD, RIGHT, FORWARD], LEFT)

    def get_auxiliary_targets(self) -> np.ndarray:
        return np.where(self.correct_goal == RED_GOAL, 1.0, -1.0)

    def render_view(self, row: int) -> np.ndarray:
        """A top-down view, with the agent in white and its heading in black. The agent observes only a narrow patch."""
        image = grid_task.COLORS[self.tiles[row]].repeat(3, 0).repeat(3, 1)
        center = 3 * self.position[row] + 1
        image[tuple(center)] = 255
        image[tuple(center + HEADING_OFFSETS[self.heading[row]])] = 0
        return image
