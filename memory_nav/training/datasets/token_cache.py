"""The frozen backbone's tokens for rendered views, computed once and stored in 8 bits."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from memory_nav.models.backbones import DinoBackbone
from memory_nav.training.datasets.shards import Shards, load_or_compute_shards

_STEPS_PER_UNIT = 16  # tokens are standardized, so this covers 8 standard deviations
_BATCH_SIZE = 16


@torch.inference_mode()
def load_or_compute_tokens(stem: Path, backbone: DinoBackbone, shards: Shards) -> Shards:
    """Returns the int8 arrays in `stem`-NNNN.npy, one for each of `shards`."""

    def compute_tokens(index: int) -> np.ndarray:
        batches = torch.tensor(shards[index]["view"].copy(), device=backbone.positions.device).split(_BATCH_SIZE)
        tokens = [(_STEPS_PER_UNIT * backbone(views)).round().clamp(-127, 127).char() for views in batches]
        return torch.cat(tokens).cpu().numpy()

    return load_or_compute_shards(stem, compute_tokens, len(shards), f"computing {stem.name}")


def dequantize_tokens(tokens: np.ndarray, device: torch.device) -> Tensor:
    return torch.tensor(tokens, device=device) / _STEPS_PER_UNIT
