"""The Neural Map (Parisotto and Salakhutdinov 2017): a grid that is written only at the agent's position.

Shapes: S the map's side, C the width of its cells. The map is (B, S, S, C).
"""

import torch
from torch import Tensor, nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network, Observation, RecallResult, State, StateShapes, unroll
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.embedding import Embedding

_READ_CHANNELS = 8


class PlainWrite(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        hidden_layer = nn.Linear(input_width + width, input_width)
        self.layers = nn.Sequential(hidden_layer, nn.ReLU(), nn.Linear(input_width, width), nn.Tanh())

    def forward(self, inputs: Tensor, old: Tensor) -> Tensor:
        return self.layers(torch.cat([inputs, old], 1))


class GruWrite(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.to_gates = nn.Linear(input_width + width, 2 * width)
        self.from_inputs = nn.Linear(input_width, width)
        self.from_old = nn.Linear(width, width, bias=False)

    def forward(self, inputs: Tensor, old: Tensor) -> Tensor:
        reset_gate, update_gate = self.to_gates(torch.cat([inputs, old], 1)).sigmoid().chunk(2, 1)
        return torch.lerp(old, (self.from_inputs(inputs) + self.from_old(reset_gate * old)).tanh(), update_gate)


def shift_map(grid: Tensor, offsets: Tensor) -> Tensor:
    """The egocentric map after the agent has moved by `offsets` (B, 2) cells. Cells that leave it are dropped."""
    side = grid.shape[1]
    sources = torch.arange(side, device=grid.device) + offsets[..., None]
    is_inside = (sources >= 0) & (sources < side)
    sources = sources.clamp(0, side - 1)
    batch = torch.arange(len(grid), device=grid.device)[:, None, None]
    shifted = grid[batch, sources[:, 0, :, None], sources[:, 1, None]]
    return shifted * (is_inside[:, 0, :, None] & is_inside[:, 1, None])[..., None]


class NeuralMap(Network):
    """A position outside the map wraps to the opposite side."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig, write: type[nn.Module] = GruWrite) -> None:
        super().__init__(spec, config, config.width)
        cell_width = config.slot_width
        self.embed = Embedding(spec, config)
        self.global_read = nn.Sequential(
            nn.Conv2d(cell_width, _READ_CHANNELS, 2, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_READ_CHANNELS * (config.map_side // 2) ** 2, cell_width),
            nn.Tanh(),
        )
        self.to_query = nn.Linear(config.width + cell_width, cell_width)
        self.write = write(config.width + 2 * cell_width, cell_width)
        self.to_features = nn.Sequential(nn.Linear(3 * cell_width, config.width), nn.ReLU())

    def state_shapes(self) -> StateShapes:
        return {"map": (self.config.map_side, self.config.map_side, self.config.slot_width)}

    def recall(self, observation: Observation, state: State) -> RecallResult:
        cells = (observation.place / self.config.map_cell).floor().long()
        reads, traces, state = unroll(self.step, state, self.embed(observation.view, observation.facts), cells)
        return self.to_features(reads), traces, state

    def step(self, state: State, embedded: Tensor, cell: Tensor) -> RecallResult:
        side = self.config.map_side
        grid = state["map"]
        slots = grid.flatten(1, 2)
        index = (cell[:, 0] % side * side + cell[:, 1] % side)[:, None, None].expand(-1, 1, slots.shape[2])
        summary = self.global_read(grid.permute(0, 3, 1, 2))
        query = self.to_query(torch.cat([embedded, summary], 1))
        weights = (query[:, None] @ slots.transpose(1, 2)).softmax(2)
        context = (weights @ slots).squeeze(1)
        new_cell = self.write(torch.cat([embedded, summary, context], 1), slots.gather(1, index).squeeze(1))
        next_state = {"map": slots.scatter(1, index, new_cell[:, None]).view_as(grid)}
        return torch.cat([summary, context, new_cell], 1), {"map": weights.view(-1, side, side)}, next_state


class PlainNeuralMap(NeuralMap):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, PlainWrite)


class EgocentricNeuralMap(NeuralMap):
    """The map shifts opposite to the agent's motion, so that the agent stays at its center."""

    def state_shapes(self) -> StateShapes:
        return super().state_shapes() | {"cell": (2,)}

    def step(self, state: State, embedded: Tensor, cell: Tensor) -> RecallResult:
        grid = shift_map(state["map"], cell - state["cell"].long())
        center = torch.full_like(cell, self.config.map_side // 2)
        reads, traces, next_state = super().step({"map": grid}, embedded, center)
        return reads, traces, next_state | {"cell": cell.to(grid)}
