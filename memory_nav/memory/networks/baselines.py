"""No memory (DQN, Mnih et al. 2015), and an LSTM (DRQN, Hausknecht and Stone 2015)."""

from functools import partial

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network, Observation, RecallResult, State, StateShapes, unroll
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.embedding import Embedding
from memory_nav.memory.networks.lstm import get_lstm_shapes, make_lstm_cell, step_lstm


class NoMemory(Network):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, config.width)
        self.embed = Embedding(spec, config)

    def state_shapes(self) -> StateShapes:
        return {}

    def recall(self, observation: Observation, state: State) -> RecallResult:
        return self.embed(observation.view, observation.facts), {}, state


class Lstm(Network):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, config.width)
        self.embed = Embedding(spec, config)
        self.lstm = make_lstm_cell(config.width, config.width)

    def state_shapes(self) -> StateShapes:
        return get_lstm_shapes(self.lstm)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        return unroll(partial(step_lstm, self.lstm), state, self.embed(observation.view, observation.facts))
