"""The paper's DNC (Graves et al. 2016): an LSTM controller for the DncMemory that the robot also uses."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.dnc.access import DncMemory, DncState, ReadInterface, WriteInterface
from memory_nav.memory.dnc.linkage import DenseLinks
from memory_nav.memory.networks.base import Network, Observation, RecallResult, State, StateShapes, unroll
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.embedding import Embedding
from memory_nav.memory.networks.lstm import get_lstm_shapes, step_lstm

_TENSOR_FIELDS = DncState._fields[:-1]
_OPEN_GATE_BIAS = 3.0


class Dnc(Network):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        width = config.slot_width
        head_count = config.read_heads
        super().__init__(spec, config, config.width + head_count * width)
        self.embed = Embedding(spec, config)
        self.memory = DncMemory(config.rows, width, head_count)
        self.lstm = nn.LSTMCell(config.width + head_count * width, config.width)
        # Vectors, then strengths, then gates, then read modes.
        self._sizes = [head_count * width + 2 * width, head_count + 1, width + head_count + 2, 3 * head_count]
        self.to_interface = nn.Linear(config.width, sum(self._sizes))
        # Initially it allocates unused rows in order and frees none. With unbiased gates it learns slowly.
        gate_biases = self.to_interface.bias.data.split(self._sizes)[2]
        gate_biases[:] = _OPEN_GATE_BIAS
        gate_biases[width : width + head_count] = -_OPEN_GATE_BIAS

    def state_shapes(self) -> StateShapes:
        shapes = {name: tuple(value.shape[1:]) for name, value in _flatten_state(self.memory.initial_state(1)).items()}
        return shapes | {"read": (self.config.read_heads * self.config.slot_width,)} | get_lstm_shapes(self.lstm)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        return unroll(self.step, state, self.embed(observation.view, observation.facts))

    def parse_interface(self, interface: Tensor) -> tuple[WriteInterface, ReadInterface]:
        """Splits and activates the controller's interface vector (B, size)."""
        width = self.config.slot_width
        head_count = self.config.read_heads
        vectors, strengths, gates, modes = interface.split(self._sizes, 1)
        key, vector, read_keys = vectors.split([width, width, head_count * width], 1)
        strength, read_strengths = (1 + F.softplus(strengths)).split([1, head_count], 1)
        erase, free_gates, write_gates = gates.sigmoid().split([width, head_count, 2], 1)
        return (
            WriteInterface(key, strength.squeeze(1), erase, vector, free_gates, *write_gates.unbind(1)),
            ReadInterface(read_keys.unflatten(1, (-1, width)), read_strengths, modes.unflatten(1, (-1, 3)).softmax(2)),
        )

    def step(self, state: State, embedded: Tensor) -> RecallResult:
        hidden, _, lstm_state = step_lstm(self.lstm, state, torch.cat([embedded, state["read"]], 1))
        memory = DncState._make([*(state[name] for name in _TENSOR_FIELDS), DenseLinks(state["links"])])
        reads, memory = self.memory(memory, *self.parse_interface(self.to_interface(hidden)))
        state = _flatten_state(memory) | {"read": reads.flatten(1)} | lstm_state
        traces = {"reads": memory.read_weights, "write": memory.write_weights, "usage": memory.usage}
        return torch.cat([hidden, state["read"]], 1), traces, state


def _flatten_state(memory: DncState) -> State:
    return memory._asdict() | {"links": memory.links[0]}
