"""The fusion interface, and the log-odds baseline."""

import torch
from torch import Tensor, nn

from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD
from memory_nav.models.fusion import (
    BEYOND,
    CONFIDENCE,
    DEPTH,
    EVIDENCE_WIDTH,
    FREE,
    JUST_BEFORE,
    OCCUPIED,
    OFF_AXIS,
    PROXIMITY,
    READ_MARGIN,
    WITHIN,
    Evidence,
    LearnedFusion,
)


class LogOddsFusion(nn.Module):
    """The baseline for LearnedFusion, with the same interface. Distant measurements have less weight.

    The defaults, in log-odds, are the best of 225 settings on the training sequences.
    """

    channels = 1
    column_features = 0

    def __init__(self, hit: float = 5.0, miss: float = 2.0, limit: float = 2.0) -> None:
        super().__init__()
        self.hit = hit
        self.miss = miss
        self.limit = limit

    def write(self, cells: Tensor, evidence: Evidence, column_features: Tensor) -> Tensor:
        values = evidence.values
        change = self.hit * (values[:, WITHIN] + values[:, JUST_BEFORE]) - self.miss * values[:, BEYOND]
        return (cells + (change * values[:, PROXIMITY].clamp(max=1))[:, None]).clamp(-self.limit, self.limit)

    def read(self, window: Tensor) -> Tensor:
        log_odds = window[READ_MARGIN:-READ_MARGIN, READ_MARGIN:-READ_MARGIN, 0]
        return torch.stack([-8 * log_odds, 4 * log_odds - 1, torch.full_like(log_odds, 0.8)]).softmax(0)


Fusion = LearnedFusion | LogOddsFusion


def make_cells_from_occupancy(fusion: Fusion, occupancy: Tensor) -> Tensor:
    """Cells (n, channels) that `fusion` reads as `occupancy` (n, 2), made by writing confident synthetic evidence."""
    values = torch.zeros(2, EVIDENCE_WIDTH, device=occupancy.device)
    values[FREE, BEYOND] = values[OCCUPIED, WITHIN] = 1
    values[:, [CONFIDENCE, PROXIMITY, DEPTH, OFF_AXIS]] = values.new_tensor([0.9, 0.5, 0.2, 0.5])
    indices = values.new_zeros(2, dtype=torch.long)
    features = values.new_zeros(1, fusion.column_features)
    prototypes = values.new_zeros(2, fusion.channels)  # a free cell and an occupied one
    for _ in range(8):
        prototypes = fusion.write(prototypes, Evidence(indices, indices, values, indices), features)
    is_occupied = occupancy[:, 0] >= OCCUPIED_THRESHOLD
    return prototypes[is_occupied.long()] * (is_occupied | (occupancy[:, 1] < UNKNOWN_THRESHOLD))[:, None]
