"""DARQN (Sorokin et al. 2015): an LSTM whose input is only the attended region of the view."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network, Observation, RecallResult, State, StateShapes, Traces, unroll
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.embedding import Regions
from memory_nav.memory.networks.lstm import get_lstm_shapes, make_lstm_cell, step_lstm


class SoftDarqn(Network):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, config.width)
        self.regions = Regions(spec, config)
        channels = self.regions.channels
        # Not in the paper. Without a position embedding, the context does not encode which region was attended.
        self.positions = nn.Parameter(0.1 * torch.randn(self.regions.count, channels))
        self.from_region = nn.Linear(channels, channels)
        self.from_hidden = nn.Linear(config.width, channels, bias=False)
        self.to_attention = nn.Linear(channels, 1, bias=False)
        self.lstm = make_lstm_cell(channels + spec.facts, config.width)

    def state_shapes(self) -> StateShapes:
        return get_lstm_shapes(self.lstm)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        regions = self.regions(observation.view) + self.positions
        return unroll(self.step, state, regions, self.from_region(regions), observation.facts)

    def step(self, state: State, regions: Tensor, projected: Tensor, aux_features: Tensor) -> RecallResult:
        scores = self.to_attention((projected + self.from_hidden(state["hidden"])[:, None]).tanh()).squeeze(2)
        weights, traces = self.compute_attention(scores)
        context = (weights[:, None] @ regions).squeeze(1)
        hidden, _, state = step_lstm(self.lstm, state, torch.cat([context, aux_features], 1))
        traces["image" if self.spec.has_images else "regions"] = weights.unflatten(1, self.regions.grid)
        return hidden, traces, state

    def compute_attention(self, scores: Tensor) -> tuple[Tensor, Traces]:
        """Weights from `scores`, both (B, regions)."""
        return scores.softmax(1), {}


class HardDarqn(SoftDarqn):
    """Attends to the most probable region. In training it samples one, or with probability 0.5 uses soft attention."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config)
        self.to_baseline = nn.Linear(config.width, 1)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        features, traces, next_state = super().recall(observation, state)
        # The baseline uses the state before each sample: one that depended on the sample would cancel its advantage.
        previous_hidden = torch.cat([state["hidden"][None], features[:-1]])
        return features, traces | {"baseline": self.to_baseline(previous_hidden.detach())[..., 0]}, next_state

    def compute_attention(self, scores: Tensor) -> tuple[Tensor, Traces]:
        if not self.training:
            return F.one_hot(scores.argmax(1), scores.shape[1]).to(scores), {}
        probabilities = scores.softmax(1)
        is_sampled = torch.rand_like(scores[:, :1]) < 0.5
        samples = torch.multinomial(probabilities, 1)
        weights = torch.where(is_sampled, torch.zeros_like(scores).scatter(1, samples, 1.0), probabilities)
        return weights, {"glimpse_log_chance": (scores.log_softmax(1).gather(1, samples) * is_sampled).squeeze(1)}
