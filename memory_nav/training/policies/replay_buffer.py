"""Batches of whole episodes, and their replay buffer.

Shapes: T steps, B episodes. An episode has T + 1 observations, so that a truncated one can bootstrap.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from memory_nav.core.task_spec import NO_LABEL
from memory_nav.evaluation.policies.rollout import RolloutStep
from memory_nav.memory.networks.base import Observation
from memory_nav.sim.tasks.base import Task


class EpisodeBatch(NamedTuple):
    views: Tensor  # (T + 1, B, ...), like the other two fields of an Observation
    aux_features: Tensor
    positions: Tensor
    actions: Tensor  # (T, B)
    rewards: Tensor
    is_active: Tensor  # false after the episode's last step
    is_terminal: Tensor  # true at the last step, unless the episode was truncated
    expert_actions: Tensor  # NO_LABEL where there is none
    supporting_ages: Tensor  # (T, B, 2), NO_LABEL where there is none
    auxiliary_targets: Tensor  # (T, B), 0 where there is none

    @property
    def observations(self) -> Observation:
        return Observation(self.views, self.aux_features, self.positions)

    @property
    def size(self) -> int:
        return self.is_active.shape[1]

    def compute_masked_mean(self, values: Tensor) -> Tensor:
        """Averages `values` (T, B) over the active steps."""
        return (values * self.is_active).sum() / self.is_active.sum()


def record_rollout(task: Task, steps: Iterable[RolloutStep], needs_expert: bool) -> EpisodeBatch:
    """Consumes `steps`, a rollout of `task`, and queries the task's labels before each step."""
    no_labels = np.full((task.batch_size, 2), NO_LABEL)
    recorded_steps = []
    labels = []
    for step in steps:
        recorded_steps.append(step)
        if step.actions is not None:
            expert_actions = task.get_expert_actions() if needs_expert else no_labels[:, 0]
            ages = task.get_supporting_ages()
            targets = task.get_auxiliary_targets().astype(np.float32)
            labels.append((expert_actions, no_labels if ages is None else ages, targets))
    observations, _, active_masks, rewards, actions = zip(*recorded_steps, strict=True)
    is_active = np.stack(active_masks)
    arrays = (
        *map(np.stack, zip(*observations, strict=True)),
        np.stack(actions[:-1]),
        np.stack(rewards[1:]).astype(np.float32),
        is_active[:-1],
        is_active[:-1] & ~is_active[1:] & ~task.is_truncated,
        *map(np.stack, zip(*labels, strict=True)),
    )
    return EpisodeBatch(*map(torch.from_numpy, arrays))


class ReplayBuffer:
    """A ring buffer of the newest `capacity` episodes, each padded to `max_length` steps."""

    def __init__(self, capacity: int, max_length: int) -> None:
        self._capacity = capacity
        self._max_length = max_length
        self._added_count = 0
        self._fields: list[Tensor] = []
        self._lengths = np.zeros(capacity, int)

    def add(self, batch: EpisodeBatch) -> None:
        if not self._fields:
            padding = self._max_length - len(batch.is_active)
            self._fields = [field.new_zeros(self._capacity, len(field) + padding, *field.shape[2:]) for field in batch]
        slots = (self._added_count + np.arange(batch.size)) % self._capacity
        for stored, field in zip(self._fields, batch, strict=True):
            stored[slots, : len(field)] = field.transpose(0, 1)
            stored[slots, len(field) :] = 0
        self._lengths[slots] = batch.is_active.sum(0).numpy()
        self._added_count += batch.size

    def sample(self, rng: Generator, count: int, device: torch.device) -> EpisodeBatch:
        """Draws up to `count` distinct episodes, trimmed to the longest of them."""
        stored_count = min(self._added_count, self._capacity)
        slots = rng.choice(stored_count, min(count, stored_count), replace=False)
        padding = self._max_length - self._lengths[slots].max()
        indices = torch.from_numpy(slots)
        fields = (field[:, : field.shape[1] - padding].index_select(0, indices) for field in self._fields)
        return EpisodeBatch(*(field.transpose(0, 1).to(device) for field in fields))
