"""The learned update and read-out of a grid cell's features."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from memory_nav.core.config_loader import check_ranges
from memory_nav.memory.dnc.addressing import erase_and_add

FREE, OCCUPIED, UNKNOWN = range(3)
READ_MARGIN = 2  # cells lost at each side of a window by the read-out
# The columns of `Evidence.values`. The first five are probabilities of the boundary's position relative to the cell.
BEYOND, WITHIN, JUST_BEFORE, JUST_AFTER, BELOW_VIEW, CONFIDENCE, PROXIMITY, DEPTH, OFF_AXIS = range(9)
EVIDENCE_WIDTH = 9


class Evidence(NamedTuple):
    """One entry for each cell in the view's footprint."""

    rows: Tensor  # (cells,), in the grid
    columns: Tensor
    values: Tensor  # (cells, EVIDENCE_WIDTH)
    image_columns: Tensor  # (cells,), in the view


@dataclass(frozen=True)
class FusionConfig:
    channels: int = 6
    hidden: int = 24

    def __post_init__(self) -> None:
        check_ranges(self, channels=(1, 32), hidden=(4, 128))


class LearnedFusion(nn.Module):
    """A DNC write with learned erase and add vectors for each cell, and a small CNN to read it.

    Only a checkpoint of format 1 has column features. Without them, one network serves both encoders.
    """

    def __init__(self, config: FusionConfig, column_feature_count: int = 0) -> None:
        super().__init__()
        self.channels = config.channels
        self.column_features = column_feature_count
        self.from_cell = nn.Linear(EVIDENCE_WIDTH, config.hidden)
        if column_feature_count:
            self.from_column = nn.Sequential(
                nn.Linear(column_feature_count, 4), nn.Tanh(), nn.Linear(4, config.hidden, bias=False)
            )
        self.to_gates = nn.Linear(config.hidden, 2 * config.channels)
        # Channels start with different time constants, from a few frames to many.
        self.to_gates.bias.data[: config.channels] = torch.linspace(-4, -1, config.channels)
        self.read_out = nn.Sequential(nn.Conv2d(config.channels, 16, 3), nn.ReLU(inplace=True), nn.Conv2d(16, 3, 3))

    def compute_gates(self, values: Tensor, hidden_bias: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Erase and add, each (cells, channels)."""
        erase, target = self.to_gates((self.from_cell(values) + hidden_bias).relu()).T.contiguous().sigmoid().chunk(2)
        # Adding no more than is erased keeps a cell within -2 to 2 after any number of writes.
        return erase.T, (erase * (4 * target - 2)).T

    def write(self, cells: Tensor, evidence: Evidence, column_features: Tensor) -> Tensor:
        """The new values of `cells` (cells, channels). `column_features`: (columns, features)."""
        bias = self.from_column(column_features)[evidence.image_columns] if self.column_features else 0.0
        erase, add = self.compute_gates(evidence.values, bias)
        return erase_and_add(cells, cells.new_ones(1), erase, add)

    def compute_logits(self, windows: Tensor) -> Tensor:
        """(batch, rows, columns, channels) -> (batch, 3, rows - 4, columns - 4)."""
        return self.read_out(windows.permute(0, 3, 1, 2))

    def read(self, window: Tensor) -> Tensor:
        """The probabilities of FREE, OCCUPIED and UNKNOWN: (3, rows - 4, columns - 4)."""
        return self.compute_logits(window[None])[0].contiguous().softmax(0)
