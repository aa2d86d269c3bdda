"""The interface of every memory network. The state is passed in and returned, and is initially all zeros.

Shapes: T steps, B batch, D the configured width.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.config import NetworkConfig

State = dict[str, Tensor]  # the first axis of each is the batch
StateShapes = dict[str, tuple[int, ...]]
Traces = dict[str, Tensor]  # attention weights, and any other output that the training algorithm needs
RecallResult = tuple[Tensor, Traces, State]


class Observation(NamedTuple):
    view: Tensor  # (T, B, *spec.view)
    facts: Tensor  # (T, B, spec.facts): auxiliary features
    place: Tensor  # (T, B, 2), the position relative to the episode's start. Only a Neural Map reads it


class Output(NamedTuple):
    scores: Tensor  # (T, B, actions): Q-values or logits, depending on the training algorithm
    value: Tensor  # (T, B)
    traces: Traces  # each (T, B, ...)


class Network(nn.Module):
    def __init__(self, spec: TaskSpec, config: NetworkConfig, features: int) -> None:
        super().__init__()
        self.spec = spec
        self.config = config
        self.to_scores = nn.Linear(features, spec.actions)
        self.to_value = nn.Linear(features, 1)

    def state_shapes(self) -> StateShapes:
        """The shape of each state tensor, without the batch axis."""
        raise NotImplementedError

    def recall(self, observation: Observation, state: State) -> RecallResult:
        """Returns the features (T, B, features) for the output heads, the traces, and the state after the last step."""
        raise NotImplementedError

    def initial_state(self, batch: int) -> State:
        return {name: self.to_scores.weight.new_zeros(batch, *shape) for name, shape in self.state_shapes().items()}

    def forward(self, observation: Observation, state: State) -> tuple[Output, State]:
        features, traces, state = self.recall(observation, state)
        return Output(self.to_scores(features), self.to_value(features)[..., 0], traces), state


def reset(state: State, rows: Tensor) -> State:
    """A copy of `state`, zeroed for the batch entries where `rows` (B,) is true."""
    return {name: value.masked_fill(rows.view(-1, *[1] * (value.ndim - 1)), 0) for name, value in state.items()}


def unroll(step: Callable[..., RecallResult], state: State, *sequences: Iterable[Any]) -> RecallResult:
    """Calls `step(state, *items)` for each step, and stacks the features and the traces."""
    features = []
    traces = []
    for items in zip(*sequences, strict=True):
        feature, trace, state = step(state, *items)
        features.append(feature)
        traces.append(trace)
    return torch.stack(features), {name: torch.stack([trace[name] for trace in traces]) for name in traces[0]}, state
