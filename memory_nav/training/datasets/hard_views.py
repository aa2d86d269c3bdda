"""Hard example mining: the rendered views on which an encoder's loss is highest."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from memory_nav.core.lens_view import LENS_HEIGHT, LENS_WIDTH
from memory_nav.models.inference import select_backend
from memory_nav.training.boundary_loss import compute_boundary_loss, to_tensors
from memory_nav.training.datasets.shards import Shards, load_or_compute_shards

_CANDIDATES_PER_HARD_VIEW = 4


@torch.inference_mode()
def load_or_mine_hard_views(stem: Path, encoder: nn.Module, candidates: Shards) -> Shards:
    """Returns the arrays in `stem`-NNNN.npy. Each is as long as one of `candidates`, and draws on several."""
    device = next(encoder.parameters()).device
    _, encode = select_backend(encoder, (LENS_HEIGHT, LENS_WIDTH), device)

    def compute_loss(record: np.ndarray) -> float:
        view, labels = to_tensors(record, device)
        return compute_boundary_loss(encode(view).boundary_logits.log_softmax(2), labels).item()

    shard_count = max(1, len(candidates) // _CANDIDATES_PER_HARD_VIEW)

    def mine_shard(index: int) -> np.ndarray:
        records = np.concatenate(candidates[index::shard_count])
        losses = [compute_loss(record) for record in records[:, None]]
        return records[np.argsort(losses)[-len(candidates[0]) :]]

    return load_or_compute_shards(stem, mine_shard, shard_count, "mining hard views")
