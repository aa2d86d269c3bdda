"""The keyframe DNC's controller: an LSTM that emits the read and write parameters for each view."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HIDDEN_SIZE = 48
_SUMMARY_SIZE = 8
_BASE_STRENGTH = 16.0
_KEY_RESIDUAL_SCALE = 0.05
_INITIAL_BIASES = (1.0, 2.0, -2.0, 0.0, 0.0, -3.0, 0.8, -1.6)  # near the fixed gates, in MemoryInterface order


class MemoryInterface(NamedTuple):
    """The first axis of each is the batch."""

    written_key: Tensor  # unit length. The rest of a row is the robot's pose
    write_gate: Tensor
    allocation_gate: Tensor
    free_gate: Tensor
    write_strength: Tensor
    read_strength: Tensor
    read_modes: Tensor  # backward, content, forward


class ControllerState(NamedTuple):
    hidden: Tensor
    cell: Tensor
    key: Tensor  # of the last view


def make_fixed_interface(key: Tensor) -> MemoryInterface:
    """Constant gates for `key` (batch, width): the baseline without a controller."""
    ones = key.new_ones(len(key))
    strength = _BASE_STRENGTH * ones
    return MemoryInterface(
        key, ones, ones, 0 * ones, strength, strength, ones[:, None] * key.new_tensor([0.02, 0.9, 0.08])
    )


class PlaceMemoryController(nn.Module):
    def __init__(self, key_width: int) -> None:
        super().__init__()
        self.summarise = nn.Linear(key_width, _SUMMARY_SIZE)
        self.lstm = nn.LSTMCell(2 * _SUMMARY_SIZE + 8, _HIDDEN_SIZE)
        self.to_gates = nn.Linear(_HIDDEN_SIZE, len(_INITIAL_BIASES))
        self.to_key_change = nn.Linear(_HIDDEN_SIZE, key_width, bias=False)
        self.to_gates.bias.data = torch.tensor(_INITIAL_BIASES)
        nn.init.zeros_(self.to_key_change.weight)

    def forward(
        self, key: Tensor, motion: Tensor, read_key: Tensor, is_writing: bool, state: ControllerState | None
    ) -> tuple[MemoryInterface, ControllerState]:
        """`key` and `read_key`, from the last read, are (batch, width). `motion`: (batch, 3), since the last view."""
        if state is None:
            zeros = key.new_zeros(len(key), _HIDDEN_SIZE)
            state = ControllerState(zeros, zeros, torch.zeros_like(key))
        # An LSTM is poor at dot products, so those that measure how well the last read matched are inputs.
        pairs = (read_key, state.key), (read_key, key), (read_key, read_key), (key, state.key)
        similarities = torch.cat([(first * second).sum(1, keepdim=True) for first, second in pairs], 1)
        flag = key.new_full((len(key), 1), float(is_writing))
        inputs = [self.summarise(key), self.summarise(read_key), 2 * motion.clamp(-1, 1), 4 * similarities - 2, flag]
        hidden, cell = self.lstm(torch.cat(inputs, 1), (state.hidden, state.cell))
        gates, strengths, modes = self.to_gates(hidden).split([3, 2, 3], 1)
        written_key = F.normalize(key + _KEY_RESIDUAL_SCALE * self.to_key_change(hidden), dim=1)
        gates = gates.sigmoid()
        strengths = 1 + _BASE_STRENGTH * F.softplus(strengths + 0.5)
        interface = MemoryInterface._make((written_key, *gates.unbind(1), *strengths.unbind(1), modes.softmax(1)))
        return interface, ControllerState(hidden, cell, key)
