"""Trains place recognition to match a location across poses and lighting, and to reject hard negatives."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from memory_nav.models.inference import prefers_bfloat16
from memory_nav.models.place_recognition import PlaceRecognitionNet
from memory_nav.training.datasets.place_dataset import LOCATIONS_PER_PLAN, POSES_PER_LOCATION, RECORD_FIELDS
from memory_nav.training.datasets.shards import Shards
from memory_nav.training.trainer import fit_model
from memory_nav.training.training_loop import Metrics

_INVERSE_TEMPERATURE = 16.0
# Views within both limits may or may not show the same location, so they are not used as negatives.
_AMBIGUOUS_DISTANCE_M = 1.6
_AMBIGUOUS_ANGLE_RAD = 1.0
_VALIDATION_BATCH_COUNT = 4


class _PairBatch(NamedTuple):
    """Each tensor is (2, pairs, ...): two views of a location. The pairs of one floor plan are contiguous."""

    thumbnails: Tensor
    camera_poses: Tensor
    log_ranges: Tensor
    camera_heights: Tensor


def _sample_pairs(shards: Shards, plan_count: int, rng: Generator, device: torch.device) -> _PairBatch:
    """Mirrors half of the floor plans, and permutes the color channels of each."""
    shard_size = len(shards[0])
    plan_indices = rng.choice(len(shards) * shard_size, plan_count, replace=False)
    pair_indices = np.arange(LOCATIONS_PER_PLAN), rng.permutation(POSES_PER_LOCATION)[:2, None]
    plans = [shards[index // shard_size][index % shard_size] for index in plan_indices]
    arrays = (np.stack([plan[name][pair_indices] for plan in plans], 1) for name, _, _ in RECORD_FIELDS)
    thumbnails, poses, log_ranges, heights = (torch.from_numpy(array).to(device) for array in arrays)
    half = plan_count // 2
    thumbnails[:, :half] = thumbnails[:, :half].flip(4)
    log_ranges[:, :half] = log_ranges[:, :half].flip(3)
    poses[:, :half, :, 1:] *= -1
    channels = torch.from_numpy(rng.permuted(np.tile(np.arange(3), (plan_count, 1)), axis=1)).to(device)
    thumbnails = thumbnails.gather(5, channels[:, None, None, None].expand_as(thumbnails))
    return _PairBatch._make(part.flatten(1, 2) for part in (thumbnails, poses, log_ranges, heights))


def compute_relative_poses(origins: Tensor, poses: Tensor) -> Tensor:
    """Returns `poses` in the frames of `origins`. All are (..., 3): x and y in meters, yaw in radians."""
    dx, dy, yaw = (poses - origins).unbind(-1)
    cos = origins[..., 2].cos()
    sin = origins[..., 2].sin()
    return torch.stack([cos * dx + sin * dy, cos * dy - sin * dx, (yaw + math.pi) % math.tau - math.pi], -1)


def is_offset_within(offsets: Tensor, max_distance: float, max_angle: float) -> Tensor:
    """Tests (..., 3) relative poses against limits in meters and radians."""
    return (offsets[..., :2].norm(dim=-1) < max_distance) & (offsets[..., 2].abs() < max_angle)


def _compute_loss_and_metrics(recognizer: PlaceRecognitionNet, pairs: _PairBatch) -> tuple[Tensor, dict[str, Tensor]]:
    device = pairs.camera_poses.device
    count = pairs.camera_poses.shape[1]
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda" or prefers_bfloat16(device))
    with autocast:
        keys, strips = (
            part.unflatten(0, (2, count)) for part in recognizer.compute_descriptor(pairs.thumbnails.flatten(0, 1))
        )
        range_loss = (recognizer.to_log_range(strips)[..., 0] - pairs.log_ranges).abs().mean()
    indices = torch.arange(count, device=device)
    offsets = compute_relative_poses(pairs.camera_poses[0][None], pairs.camera_poses[1][:, None])  # (query, stored, 3)
    is_same_plan = indices[:, None] // LOCATIONS_PER_PLAN == indices // LOCATIONS_PER_PLAN
    is_positive = indices[:, None] == indices
    is_ambiguous = is_same_plan & is_offset_within(offsets, _AMBIGUOUS_DISTANCE_M, _AMBIGUOUS_ANGLE_RAD) & ~is_positive
    scores = (_INVERSE_TEMPERATURE * keys[1] @ keys[0].T).masked_fill(is_ambiguous, -1e4)
    key_loss = (F.cross_entropy(scores, indices) + F.cross_entropy(scores.T, indices)) / 2
    # At run time the comparison gets only views that a key retrieved, so it trains on the hardest negatives.
    negative_scores = scores.detach().masked_fill(is_positive, -1e4)
    negatives = [negative_scores.masked_fill(mask, -1e4).argmax(1) for mask in (~is_same_plan, is_same_plan)]
    with autocast:
        logits, predicted_offsets, scales = recognizer.compare(
            strips[0][torch.cat([indices, *negatives])], strips[1].repeat(3, 1, 1), pairs.camera_heights[1].repeat(3)
        )
    match_loss = F.softplus(-logits[:count]).mean() + F.softplus(logits[count:]).sum() / count
    errors = (predicted_offsets[:count] - offsets[indices, indices]).abs()
    scales = scales[:count]
    offset_loss = (errors / scales + scales.log()).mean()  # the negative log-likelihood of a Laplace distribution
    return 0.5 * key_loss + match_loss + offset_loss + range_loss, {
        "recalled_first": (scores.argmax(1) == indices).float().mean(),
        "beats_look_alike": (logits[:count] > logits[count : 2 * count]).float().mean(),
        "median_metres_off": errors[:, :2].norm(dim=1).median(),
        "median_degrees_off": errors[:, 2].median().rad2deg(),
    }


def train_recognizer(
    recognizer: PlaceRecognitionNet, training: Shards, validation: Shards, stem: Path, step_count: int, plan_count: int
) -> None:
    """Each batch holds the location pairs of `plan_count` floor plans."""
    device = next(recognizer.parameters()).device
    recognizer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def run_batch(shards: Shards, rng: Generator) -> tuple[Tensor, dict[str, Tensor]]:
        return _compute_loss_and_metrics(recognizer, _sample_pairs(shards, plan_count, rng, device))

    def validate() -> Metrics:
        rng = np.random.default_rng(0)
        results = [run_batch(validation, rng)[1] for _ in range(_VALIDATION_BATCH_COUNT)]
        return {name: float(sum(metrics[name] for metrics in results)) / len(results) for name in results[0]}

    fit_model(recognizer, lambda rng, _: run_batch(training, rng)[0], validate, stem, step_count, learning_rate=3e-3)
