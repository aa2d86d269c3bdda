"""A batch of episodes of one task, stepped together. The first axis of every array is the batch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from memory_nav.core.config_loader import check_ranges
from memory_nav.core.errors import UserError
from memory_nav.core.task_spec import TaskSpec


@dataclass(frozen=True)
class TaskConfig:
    name: str  # a built-in task name or a Gymnasium environment ID
    steps: int  # an episode is truncated after this many
    sizes: tuple[int, ...] = ()  # each episode samples one
    wrappers: tuple[str, ...] = ()  # for a Gymnasium environment, each as module:Class
    teacher: str = ""  # its expert, as module:Class

    def __post_init__(self) -> None:
        check_ranges(self, steps=(1, 100_000))


class ObservationBatch(NamedTuple):
    view: np.ndarray  # (batch, *spec.view)
    facts: np.ndarray  # (batch, spec.facts) auxiliary features
    place: np.ndarray  # (batch, 2) position relative to the start


class Task:
    spec: TaskSpec
    allowed_sizes: range = range(0)

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        allowed = self.allowed_sizes
        if allowed and not (config.sizes and all(size in allowed for size in config.sizes)):
            odd = "odd " * (allowed.step == 2)
            raise UserError(f"{config.name} needs {odd}sizes from {allowed[0]} to {allowed[-1]}, got {config.sizes}")
        self.config = config
        self.split = split
        self.batch_size = batch_size
        self.rows = np.arange(batch_size)
        self.is_done = np.ones(batch_size, bool)
        self.is_truncated = np.zeros(batch_size, bool)  # ended by the task's own time limit
        self.success = np.zeros(batch_size)  # 0 to 1

    def reset_rows(self, rows: np.ndarray, rng: Generator) -> None:
        self.is_done[rows] = self.is_truncated[rows] = self.success[rows] = 0
        for row in rows:
            self._reset_row(int(row), rng)

    def observe(self) -> ObservationBatch:
        positions = np.zeros((self.batch_size, 2), np.float32)
        return ObservationBatch(self._get_views(), np.zeros((self.batch_size, 0), np.float32), positions)

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Returns the rewards (batch,). Finished episodes do not change."""
        raise NotImplementedError

    def get_expert_actions(self) -> np.ndarray:
        """(batch,): the action of an expert that uses only past observations, or NO_LABEL if any is correct."""
        raise NotImplementedError

    def get_supporting_ages(self) -> np.ndarray | None:
        """(batch, 2): the ages of the two earlier views that support the expert action. The previous view has age 0."""
        return None

    def get_auxiliary_targets(self) -> np.ndarray:
        """(batch,): the cue as 1 or -1, for an auxiliary loss; 0 where there is no target."""
        return np.zeros(self.batch_size)

    def get_cue_masks(self) -> np.ndarray | None:
        """(batch, height, width): the pixels that show the cue, when it is first observed."""
        return None

    def render_view(self, row: int) -> np.ndarray | str:
        """The current view in human-readable form: an RGB image or text."""
        return self._get_views()[row]

    def _reset_row(self, row: int, rng: Generator) -> None:
        raise NotImplementedError

    def _get_views(self) -> np.ndarray:
        raise NotImplementedError

    def _sample_size(self, rng: Generator) -> int:
        return self.config.sizes[rng.integers(len(self.config.sizes))]
