"""Tasks whose views are all sampled at reset: an action is an answer, and does not affect later views."""

import numpy as np

from memory_nav.core.task_spec import NO_LABEL
from memory_nav.sim.tasks.base import Task, TaskConfig


class SequenceTask(Task):
    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        max_length = self._get_episode_length(max(config.sizes)) + 1
        self._view_sequences = np.zeros((batch_size, max_length, *self.spec.view), np.float32)
        self._answers = np.full((batch_size, max_length), NO_LABEL)
        self._answer_weights = np.zeros((batch_size, max_length))  # each answer's fraction of the episode's success
        self._step_indices = np.zeros(batch_size, np.int64)
        self._lengths = np.zeros(batch_size, np.int64)

    def _get_episode_length(self, size: int) -> int:
        return size

    def _clear_row(self, row: int, size: int) -> None:
        self._view_sequences[row] = self._answer_weights[row] = self._step_indices[row] = 0
        self._answers[row] = NO_LABEL
        self._lengths[row] = self._get_episode_length(size)

    def _score_actions(self, actions: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return actions == answers

    def _get_views(self) -> np.ndarray:
        return self._view_sequences[self.rows, self._step_indices]

    def get_expert_actions(self) -> np.ndarray:
        return self._answers[self.rows, self._step_indices]

    def step(self, actions: np.ndarray) -> np.ndarray:
        weights = self._answer_weights[self.rows, self._step_indices]
        rewards = self._score_actions(actions, self.get_expert_actions()) * weights
        self.success += rewards
        self._step_indices += ~self.is_done
        self.is_done = self._step_indices >= self._lengths
        return rewards
