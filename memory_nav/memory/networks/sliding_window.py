"""A memory of the last M embeddings, for all steps of a sequence at once. It excludes the current embedding."""

import torch
from torch import Tensor

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network, State, StateShapes
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.embedding import Embedding

_EMPTY_SLOT_SCORE = -1e9
_ALL_STEPS = slice(None)


class WindowNetwork(Network):
    """The base of the networks whose state holds a Window."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig, feature_count: int) -> None:
        super().__init__(spec, config, feature_count)
        self.embed = Embedding(spec, config)

    def state_shapes(self) -> StateShapes:
        return {"frames": (self.config.window, self.config.width), "filled": (self.config.window,)}


class Window:
    """`embedded`: (T, B, D). Scores and weights are (B, steps, M), by age: the newest frame is first."""

    def __init__(self, state: State, embedded: Tensor) -> None:
        batch_size, size = state["filled"].shape
        device = embedded.device
        self.frames = torch.cat([state["frames"], embedded.transpose(0, 1)], 1)  # (B, M + T, D), oldest first
        filled = torch.cat([state["filled"], embedded.new_ones(batch_size, len(embedded))], 1)
        slots = torch.arange(len(embedded), device=device)[:, None] + torch.arange(size - 1, -1, -1, device=device)
        self._slots = slots.expand(batch_size, -1, -1)
        self.filled = filled[:, slots]
        self._penalty = _EMPTY_SLOT_SCORE * (1 - self.filled)
        self.state = {"frames": self.frames[:, -size:], "filled": filled[:, -size:]}

    def compute_scores(self, queries: Tensor, keys: Tensor, steps: slice = _ALL_STEPS) -> Tensor:
        """`queries`: (B, steps, D). `keys`: (B, M + T, D)."""
        return (queries @ keys.transpose(1, 2)).gather(2, self._slots[:, steps]) + self._penalty[:, steps]

    def compute_weights(self, scores: Tensor, steps: slice = _ALL_STEPS) -> Tensor:
        return scores.softmax(2) * self.filled[:, steps]

    def read_values(self, weights: Tensor, values: Tensor, steps: slice = _ALL_STEPS) -> Tensor:
        """The weighted sums (B, steps, D) of `values` (B, M + T, D)."""
        frame_weights = weights.new_zeros(*weights.shape[:2], values.shape[1])
        return frame_weights.scatter(2, self._slots[:, steps], weights) @ values
