"""The interface of a learning algorithm, and the terms that all algorithms share. Shapes: T steps, B episodes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from memory_nav.evaluation.policies.rollout import ActionSelector, get_action_selector
from memory_nav.memory.networks.base import Network, Output, Traces
from memory_nav.training.policies.config import AlgorithmConfig
from memory_nav.training.policies.replay_buffer import EpisodeBatch


class LossOutput(NamedTuple):
    loss: Tensor
    returns: Tensor  # (T, B): the learning signal of hard attention


class Algorithm(nn.Module):
    """A behavior policy and a loss. `progress` runs from 0 to 1. Only the state dict survives an interruption."""

    needs_expert = False

    def __init__(self, config: AlgorithmConfig, network: Network) -> None:
        super().__init__()
        self.config = config
        self.network = network

    def get_action_selector(self, progress: float) -> ActionSelector:
        return get_action_selector(self.config.name)

    def get_expert_fraction(self, progress: float) -> float:
        return 0.0

    def compute_loss(self, output: Output, batch: EpisodeBatch, update_index: int) -> LossOutput:
        """`output` is the network's, for all T + 1 observations."""
        raise NotImplementedError

    def _compute_decay(self, progress: float) -> float:
        return max(0.0, 1 - progress / self.config.fade) if self.config.fade else 1.0


@torch.no_grad()
def compute_lambda_returns(batch: EpisodeBatch, rewards: Tensor, values: Tensor, gamma: float, trace: float) -> Tensor:
    """Returns (T, B), from `values` (T + 1, B). A truncated episode bootstraps from its last value."""
    discounts = gamma * ~batch.is_terminal
    trace_weights = discounts * trace * torch.cat([batch.is_active[1:], torch.zeros_like(batch.is_active[:1])])
    returns = rewards + (discounts - trace_weights) * values[1:]
    for step in reversed(range(len(returns) - 1)):
        returns[step].addcmul_(trace_weights[step], returns[step + 1])
    return returns


def compute_glimpse_loss(traces: Traces, returns: Tensor, batch: EpisodeBatch) -> Tensor:
    """REINFORCE with a learned baseline, for the glimpses of hard attention under any algorithm."""
    advantages = returns - traces["baseline"][:-1]
    losses = 0.5 * advantages.square() - traces["glimpse_log_chance"][:-1] * advantages.detach()
    return batch.compute_masked_mean(losses)
