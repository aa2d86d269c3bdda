"""Runs a batch of episodes from reset to termination."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from memory_nav.memory.networks.base import Network, Observation, Output
from memory_nav.sim.tasks.base import ObservationBatch, Task

ActionSelector = Callable[[Tensor, Generator], np.ndarray]  # scores (batch, actions) -> actions (batch,)


class RolloutStep(NamedTuple):
    """Yielded before the task steps, so the task can still be queried about this state."""

    observations: ObservationBatch
    output: Output | None
    is_active: np.ndarray
    last_rewards: np.ndarray
    actions: np.ndarray | None  # None for the final observation


def select_greedy_actions(scores: Tensor, rng: Generator) -> np.ndarray:
    return scores.argmax(1).cpu().numpy()


def sample_actions(scores: Tensor, rng: Generator) -> np.ndarray:
    return (scores.cpu().numpy() + rng.gumbel(size=scores.shape)).argmax(1)


def get_action_selector(algorithm_name: str) -> ActionSelector:
    return sample_actions if algorithm_name == "actor_critic" else select_greedy_actions


@torch.no_grad()
def run_rollout(
    task: Task,
    network: Network,
    select_actions: ActionSelector,
    rng: Generator,
    expert_fraction: float = 0.0,
    is_stateless: bool = False,
) -> Iterator[RolloutStep]:
    """The expert acts in `expert_fraction` of the steps; at 1 the network is not run.

    `is_stateless` resets the network's state after every step.
    """
    task.reset_rows(task.rows, rng)
    batch_size = task.batch_size
    device = network.to_scores.weight.device
    state = network.initial_state(batch_size)
    rewards = np.zeros(batch_size)
    for _ in range(task.config.steps):
        if task.is_done.all():
            break
        observations = task.observe()
        output = None
        actions = np.zeros(batch_size, np.int64)
        if expert_fraction < 1:
            inputs = Observation(*(torch.from_numpy(field)[None].to(device) for field in observations))
            output, state = network(inputs, network.initial_state(batch_size) if is_stateless else state)
            actions = select_actions(output.scores[0], rng)
        if expert_fraction > 0:
            actions = np.where(rng.random(batch_size) < expert_fraction, task.get_expert_actions().clip(0), actions)
        yield RolloutStep(observations, output, ~task.is_done, rewards, actions)
        rewards = task.step(actions)
    yield RolloutStep(task.observe(), None, ~task.is_done, rewards, None)
