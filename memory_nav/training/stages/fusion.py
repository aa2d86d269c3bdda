"""Trains the grid's erase and add gates and its read-out, by backpropagation through a patch's whole history."""

from pathlib import Path

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from memory_nav.memory.dnc.addressing import erase_and_add
from memory_nav.models.fusion import OCCUPIED, READ_MARGIN, LearnedFusion
from memory_nav.training.datasets.fusion_dataset import PATCH_SIZE, PatchSample
from memory_nav.training.trainer import fit_model
from memory_nav.training.training_loop import Metrics

_BATCH_SIZE = 6
_CLASS_WEIGHTS = (1.0, 2.5, 0.7)  # free, occupied, unknown: a missed obstacle costs most
_WALL_DENSITY = 0.35  # the occupied fraction of the 7x7 cells around a wall
_MAX_THIN_OBSTACLE_WEIGHT = 5.0
_INTERIOR = (..., slice(READ_MARGIN, -READ_MARGIN), slice(READ_MARGIN, -READ_MARGIN))


def _predict_logits(fusion: LearnedFusion, sample: PatchSample) -> Tensor:
    """Returns the read-out's logits at each labeled frame, as (frames, classes, rows, columns)."""
    erase, add = fusion.compute_gates(sample["values"].float())
    frame_count = int(sample["asked"][-1]) + 1
    # Outside a view's footprint the write weighting is zero, so both vectors are.
    gates = erase.new_zeros(frame_count * PATCH_SIZE**2, 2 * fusion.channels)
    gates = gates.index_copy(0, sample["slot"].long(), torch.cat([erase, add], 1))
    shape = (frame_count, PATCH_SIZE, PATCH_SIZE, -1)
    erases, adds = (part.contiguous().view(shape).unbind() for part in gates.chunk(2, 1))
    cells = torch.zeros_like(erases[0])
    history = []
    for frame_erase, frame_add in zip(erases, adds, strict=True):
        cells = erase_and_add(cells, erase.new_ones(1), frame_erase, frame_add)
        history.append(cells)
    return fusion.compute_logits(torch.stack([history[index] for index in sample["asked"].tolist()]))


def _compute_sample_loss(logits: Tensor, sample: PatchSample) -> Tensor:
    labels = sample["labels"]
    losses = F.cross_entropy(logits, labels[_INTERIOR].long(), logits.new_tensor(_CLASS_WEIGHTS), reduction="none")
    # A table leg covers few cells but is as dangerous as a wall, so each of its cells has a higher weight.
    occupied = (labels == OCCUPIED).float()
    density = F.avg_pool2d(occupied, 7, 1, 3, count_include_pad=False)
    thin_weights = 1 + occupied * ((_WALL_DENSITY / density.clamp(min=1e-3)).clamp(1, _MAX_THIN_OBSTACLE_WEIGHT) - 1)
    distance_weights = 0.5 + (2 + 3 * occupied) * torch.exp(-sample["distances"].float())
    return (losses * (thin_weights * distance_weights)[_INTERIOR]).mean()


def train_fusion(
    fusion: LearnedFusion, training: list[PatchSample], validation: list[PatchSample], stem: Path, step_count: int
) -> None:
    def compute_loss(rng: Generator, _step: int) -> Tensor:
        batch = [training[index] for index in rng.integers(len(training), size=_BATCH_SIZE)]
        return torch.stack([_compute_sample_loss(_predict_logits(fusion, sample), sample) for sample in batch]).mean()

    def validate() -> Metrics:
        logits = [_predict_logits(fusion, sample) for sample in validation]
        predicted = torch.cat(logits).argmax(1) == OCCUPIED
        expected = torch.cat([sample["labels"][_INTERIOR] for sample in validation]) == OCCUPIED
        loss = torch.stack([_compute_sample_loss(*pair) for pair in zip(logits, validation, strict=True)]).mean()
        iou = (predicted & expected).sum() / (predicted | expected).sum().clamp(min=1)
        return {"validation_loss": float(loss), "blocked_iou": float(iou)}

    fit_model(fusion, compute_loss, validate, stem, step_count, learning_rate=2e-2, save_interval=100)
