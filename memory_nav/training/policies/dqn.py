"""Recurrent double DQN. Whole episodes are replayed, so no stale recurrent state is stored."""

import copy

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from memory_nav.evaluation.policies.rollout import ActionSelector, select_greedy_actions
from memory_nav.memory.networks.base import Network, Output
from memory_nav.training.policies.algorithm import Algorithm, LossOutput, compute_lambda_returns
from memory_nav.training.policies.config import AlgorithmConfig
from memory_nav.training.policies.replay_buffer import EpisodeBatch

_MIN_EPSILON = 0.03


class Dqn(Algorithm):
    def __init__(self, config: AlgorithmConfig, network: Network) -> None:
        super().__init__(config, network)
        self.target = copy.deepcopy(network).requires_grad_(False).eval()

    def get_action_selector(self, progress: float) -> ActionSelector:
        epsilon = max(self._compute_decay(progress) ** 2, _MIN_EPSILON)

        def select_actions(scores: Tensor, rng: Generator) -> np.ndarray:
            batch_size, action_count = scores.shape
            is_random = rng.random(batch_size) < epsilon
            return np.where(is_random, rng.integers(action_count, size=batch_size), select_greedy_actions(scores, rng))

        return select_actions

    def compute_loss(self, output: Output, batch: EpisodeBatch, update_index: int) -> LossOutput:
        if update_index % self.config.target_every == 0:
            self.target.load_state_dict(self.network.state_dict())
        with torch.no_grad():
            target_q_values = self.target(batch.observations, self.target.initial_state(batch.size))[0].scores
        values = target_q_values.gather(2, output.scores.argmax(2, keepdim=True))[..., 0]
        returns = compute_lambda_returns(batch, batch.rewards, values, self.config.discount, self.config.trace)
        q_values = output.scores[:-1].gather(2, batch.actions[..., None])[..., 0]
        return LossOutput(batch.compute_masked_mean(F.smooth_l1_loss(q_values, returns, reduction="none")), returns)
