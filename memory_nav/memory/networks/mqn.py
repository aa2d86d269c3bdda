"""MQN, RMQN and FRMQN (Oh et al. 2016). They differ in the context that queries the last frames.

Their LSTMs have no forget gate bias: one that stores the cue itself drifts in corridors longer than those in training.
"""

from functools import partial

import torch
from torch import Tensor, nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Observation, RecallResult, State, StateShapes, unroll
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.lstm import get_lstm_shapes, step_lstm
from memory_nav.memory.networks.sliding_window import Window, WindowNetwork


class _MqnBase(WindowNetwork):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, width := config.width)
        self.to_keys = nn.Linear(width, width, bias=False)
        self.to_values = nn.Linear(width, width, bias=False)
        self.from_context = nn.Linear(width, width)

    def _compute_features(self, contexts: Tensor, reads: Tensor) -> Tensor:
        linear_half, rectified_half = (self.from_context(contexts) + reads).chunk(2, -1)
        return torch.cat([linear_half, rectified_half.relu()], -1)

    def _read_window(self, contexts: Tensor, window: Window) -> RecallResult:
        weights = window.compute_weights(window.compute_scores(contexts.transpose(0, 1), self.to_keys(window.frames)))
        reads = window.read_values(weights, self.to_values(window.frames)).transpose(0, 1)
        return self._compute_features(contexts, reads), {"frames": weights.transpose(0, 1)[:, :, None]}, window.state


class Mqn(_MqnBase):
    """The context is the current frame."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config)
        self.to_context = nn.Linear(config.width, config.width, bias=False)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        embedded = self.embed(observation.view, observation.facts)
        return self._read_window(self.to_context(embedded), Window(state, embedded))


class Rmqn(_MqnBase):
    """The context is an LSTM's hidden state."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config)
        self.lstm = nn.LSTMCell(config.width, config.width)

    def state_shapes(self) -> StateShapes:
        return super().state_shapes() | get_lstm_shapes(self.lstm)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        embedded = self.embed(observation.view, observation.facts)
        contexts, _, lstm_state = unroll(partial(step_lstm, self.lstm), state, embedded)
        features, traces, window_state = self._read_window(contexts, Window(state, embedded))
        return features, traces, window_state | lstm_state


class Frmqn(_MqnBase):
    """The LSTM's input also includes the previous read."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config)
        self.lstm = nn.LSTMCell(2 * config.width, config.width)

    def state_shapes(self) -> StateShapes:
        return super().state_shapes() | get_lstm_shapes(self.lstm) | {"read": (self.config.width,)}

    def recall(self, observation: Observation, state: State) -> RecallResult:
        embedded = self.embed(observation.view, observation.facts)
        window = Window(state, embedded)
        keys = self.to_keys(window.frames)
        values = self.to_values(window.frames)

        def step(state: State, frame: Tensor, index: int) -> RecallResult:
            hidden, _, lstm_state = step_lstm(self.lstm, state, torch.cat([frame, state["read"]], 1))
            steps = slice(index, index + 1)
            weights = window.compute_weights(window.compute_scores(hidden[:, None], keys, steps), steps)
            read = window.read_values(weights, values, steps).squeeze(1)
            return torch.cat([hidden, read], 1), {"frames": weights}, lstm_state | {"read": read}

        outputs, traces, recurrent_state = unroll(step, state, embedded, range(len(embedded)))
        return self._compute_features(*outputs.chunk(2, 2)), traces, window.state | recurrent_state
