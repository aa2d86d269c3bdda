"""Trains the head of `large` on cached tokens, and distills `large` into `small`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.models.backbones import TOKEN_WIDTH, MobileBackbone
from memory_nav.models.layers import Encoding
from memory_nav.models.lens_encoders import BoundaryDecoder, LargeHead, SmallEncoder
from memory_nav.training import boundary_loss
from memory_nav.training.boundary_loss import (
    augment_views,
    compute_boundary_loss,
    make_target,
    mirror_alternate_views,
    to_tensors,
)
from memory_nav.training.datasets.shards import Shards, sample_records
from memory_nav.training.datasets.token_cache import dequantize_tokens
from memory_nav.training.trainer import fit_model

_LEARNING_RATE = 4e-3
_TOKEN_DROPOUT = 0.15
_TEACHER_WEIGHT = 0.3  # in the target distribution
_FEATURE_LOSS_WEIGHT = 4.0
_BARE_START_FRACTION = 0.8  # of the steps
_VALIDATION_BATCH_SIZE = 32


class TeacherDataset(NamedTuple):
    """`tokens` may cover only the first shards of `samples`."""

    samples: Shards
    tokens: Shards


class StudentData(NamedTuple):
    general: TeacherDataset
    difficult: Shards  # a third of each batch
    bare: Shards  # quick to learn, so they are added only to the last batches


def _fit_encoder(
    model: nn.Module,
    decoder: BoundaryDecoder,
    compute_loss: Callable[[Generator, int], Tensor],
    encode: Callable[[Tensor, Tensor], Encoding],
    validation: TeacherDataset,
    stem: Path,
    step_count: int,
) -> None:
    """Trains `model`, and then calibrates `decoder`. `encode` takes views and their tokens."""
    decoder.inverse_temperature.fill_(1)  # an earlier round has calibrated it
    device = decoder.inverse_temperature.device
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    samples, tokens = (np.concatenate([shard[::4] for shard in shards]) for shards in validation)
    views, labels = to_tensors(samples, device)

    @torch.no_grad()
    def predict_logits() -> Tensor:
        batches = (
            slice(start, start + _VALIDATION_BATCH_SIZE) for start in range(0, len(views), _VALIDATION_BATCH_SIZE)
        )
        return torch.cat([encode(views[batch], dequantize_tokens(tokens[batch], device))[0] for batch in batches])

    fit_model(
        model,
        compute_loss,
        lambda: boundary_loss.compute_boundary_metrics(predict_logits(), labels),
        stem,
        step_count,
        _LEARNING_RATE,
        250,
    )
    decoder.inverse_temperature.fill_(boundary_loss.fit_inverse_temperature(predict_logits(), labels))


def train_large_head(
    head: LargeHead, training: TeacherDataset, validation: TeacherDataset, stem: Path, step_count: int, batch_size: int
) -> None:
    device = head.decoder.inverse_temperature.device

    def compute_loss(rng: Generator, _step: int) -> Tensor:
        samples, quantized = sample_records(rng, batch_size, *training)
        views, labels = to_tensors(samples, device)
        tokens = dequantize_tokens(quantized, device)
        is_kept = rng.random((batch_size, 1, 1, tokens.shape[-1])) > _TOKEN_DROPOUT
        tokens *= tokens.new_tensor(is_kept / (1 - _TOKEN_DROPOUT))
        return compute_boundary_loss(head(augment_views(views, rng), tokens).boundary_logits, labels)

    _fit_encoder(head, head.decoder, compute_loss, head, validation, stem, step_count)


def distill_small_encoder(
    encoder: SmallEncoder,
    teacher: LargeHead,
    data: StudentData,
    validation: TeacherDataset,
    stem: Path,
    step_count: int,
    batch_size: int,
) -> None:
    """A third of each batch has the teacher's output and last tokens as targets too."""
    device = encoder.decoder.inverse_temperature.device
    width = MobileBackbone.channels[-1]
    projection = nn.Sequential(nn.Conv2d(width, 256, 1), nn.GELU(), nn.Conv2d(256, TOKEN_WIDTH, 1)).to(device)
    count = math.ceil(batch_size / 3)
    # These layers cost a third of a step, and their pretrained filters suit real images.
    backbone = encoder.backbone
    frozen_names = ("conv_stem", "bn1", "blocks.0", "blocks.1.0")
    frozen = nn.ModuleList(map(backbone.get_submodule, frozen_names)).requires_grad_(False)

    def compute_loss(rng: Generator, step: int) -> Tensor:
        samples, quantized = sample_records(rng, count, *data.general)
        views, labels = to_tensors(samples, device)
        tokens = dequantize_tokens(quantized, device)
        with torch.no_grad():
            teacher_probabilities = teacher(views, tokens).boundary_logits.clamp(min=-20).softmax(2)
        others = sample_records(rng, (batch_size - count) // 2, data.general.samples)
        others += sample_records(rng, batch_size - count - len(others[0]), data.difficult)
        if step >= _BARE_START_FRACTION * step_count:
            others += sample_records(rng, math.ceil(batch_size / 4), data.bare)
        other_views, other_labels = to_tensors(np.concatenate(others), device)
        mirror_alternate_views(other_views, other_labels)
        views = augment_views(torch.cat([views, other_views]), rng)
        labels = torch.cat([labels, other_labels])
        target = make_target(labels, teacher_probabilities.shape[2])
        target[:count].lerp_(teacher_probabilities, _TEACHER_WEIGHT)
        frozen.eval()
        levels = backbone(encoder.normalize(views))
        predicted = projection(levels[-1][:count])
        expected = F.interpolate(tokens[..., -TOKEN_WIDTH:].permute(0, 3, 1, 2), predicted.shape[2:], mode="bilinear")
        loss = compute_boundary_loss(encoder.decoder(*levels).boundary_logits, labels, target)
        return loss + _FEATURE_LOSS_WEIGHT * F.smooth_l1_loss(predicted, expected)

    model = nn.ModuleList([encoder, projection])
    _fit_encoder(model, encoder.decoder, compute_loss, lambda views, _: encoder(views), validation, stem, step_count)
