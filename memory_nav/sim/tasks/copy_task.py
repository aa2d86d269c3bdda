"""The copy task (Graves et al. 2014): observe a sequence of bit patterns and a delimiter, then output the sequence."""

import numpy as np
from numpy.random import Generator

from memory_nav.core.task_spec import TaskSpec
from memory_nav.sim.tasks.sequence_task import SequenceTask

_BIT_COUNT = 6


def _unpack_bits(patterns: np.ndarray) -> np.ndarray:
    return patterns[..., None] >> np.arange(_BIT_COUNT) & 1


class Copy(SequenceTask):
    """The size is the sequence length, an action is one pattern, and success is the fraction of correct bits."""

    spec = TaskSpec((_BIT_COUNT + 1,), 0, 2**_BIT_COUNT)
    allowed_sizes = range(1, 501)

    def _get_episode_length(self, size: int) -> int:
        return 2 * size + 1

    def _reset_row(self, row: int, rng: Generator) -> None:
        self._clear_row(row, size := self._sample_size(rng))
        patterns = rng.integers(2**_BIT_COUNT, size=size)
        answer_steps = slice(size + 1, 2 * size + 1)
        self._view_sequences[row, :size, :_BIT_COUNT] = 2 * _unpack_bits(patterns) - 1
        self._view_sequences[row, size, _BIT_COUNT] = 2
        self._answers[row, answer_steps] = patterns
        self._answer_weights[row, answer_steps] = 1 / size

    def _score_actions(self, actions: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return (_unpack_bits(actions) == _unpack_bits(answers)).mean(1)

    def render_view(self, row: int) -> str:
        *bits, delimiter = self._get_views()[row]
        return "now repeat" if delimiter else "".join(" 10"[int(bit)] for bit in bits).strip() or "?"
